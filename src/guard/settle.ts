/** The last step: store the result, free the permits, and refund what is not to be counted. */
import { shortcutsOf } from "../hosts/shortcuts.ts";
import { capture } from "../idempotency/capture.ts";
import type { Ownership } from "../idempotency/claim.ts";
import type { Idempotency } from "../idempotency/options.ts";
import { storeFailure, storeUnavailable } from "../idempotency/stored-response.ts";
import { ignore } from "../support/errors.ts";
import { refund } from "./admit.ts";
import type { Charge, Grant } from "./ask.ts";
import type { Inspectable } from "./identify.ts";
import type { Answer } from "./visit.ts";

export interface Claimed<Context> {
  ownership: Ownership;
  options: Idempotency<Context>;
}

/** How the handler ended: with an answer, or with a throw that no framework made a response of. */
type Ending = { response: Answer; threw?: undefined } | { response?: undefined; threw: true; error: unknown };

/** Ends as `work` ends, once the store has been told. */
export async function settle<Context>(
  passage: Inspectable<Context>,
  grants: Grant<Context>[],
  claimed: Claimed<Context> | undefined,
  work: Promise<Answer>,
): Promise<Answer> {
  const { visit } = passage;
  const ending: Ending = await work.then(
    (response) => ({ response }),
    (error) => ({ threw: true, error }),
  );

  await new Promise<void>((resolve, reject) => {
    const hurry = (): void => {
      passage.waitUntil(settled);
      resolve();
    };
    // Storing a response uses up its body, so `countIf` has to wait for the one that takes its place.
    let onAnswerReady = ignore;
    const limits = new Promise<void>((ready) => {
      onAnswerReady = ready;
    }).then(() => {
      visit.hurry = hurry;
      return Promise.all(grants.map((grant) => settleLimits(passage, grant, ending.response)));
    });
    const claim = claimed
      ? settleClaim(passage, claimed, ending, onAnswerReady).finally(onAnswerReady)
      : onAnswerReady();
    const settled = Promise.all([limits, claim]).then(() => resolve(), reject);
  });
  visit.hurry = undefined;

  if (ending.threw) throw ending.error;
  return ending.response;
}

async function settleLimits<Context>(
  passage: Inspectable<Context>,
  { hold, charges }: Grant<Context>,
  response: Answer,
): Promise<void> {
  const uncounted: Charge<Context>[] = [];
  for (const charge of charges) {
    const { countIf } = charge[0].policy;
    try {
      // With no response to judge, the charge stands.
      if (countIf && response && !(await countIf(response, passage.context))) uncounted.push(charge);
    } catch {
      passage.warnOfCallback("countIf");
    }
  }
  await Promise.all([hold.releasePermits(), refund(hold, uncounted)]);
}

/** Leaves in `ending` the response to send, since storing one uses up its body. */
async function settleClaim<Context>(
  passage: Inspectable<Context>,
  { ownership, options }: Claimed<Context>,
  ending: Ending,
  onAnswerReady: () => void,
): Promise<void> {
  const { visit, inherited } = passage;
  const { response, threw } = ending;
  const status = threw ? 500 : (response?.status ?? 0);
  const hasFailed = threw || (passage.caughtError() ?? visit.overrun?.by.caughtError()) !== undefined;
  // The status of work that our own abort cut short proves nothing.
  const isHarmless = options.releaseOn.includes(status) && !(hasFailed && visit.isAborted);
  if (isHarmless || passage.relays(visit.turnedAwayBy, response) || (visit.turnedAwayBy && visit.hasExpired))
    ownership.state.release();

  const unavailable = storeUnavailable(response);
  let saved: Promise<void>;
  let onStreaming = ignore;
  const streaming = new Promise<void>((resolve) => {
    onStreaming = resolve;
  });
  const payloadOf = async (): Promise<string> => {
    if (!response) {
      onAnswerReady();
      return threw ? storeFailure() : unavailable;
    }
    const knownBody = shortcutsOf(passage.platform)?.peekResponse(response);
    const captured = await capture(response, {
      maxBytes: options.maxResponseBytes,
      inherited,
      knownBody,
      work: visit,
    });
    ending.response = captured.kind === "ready" ? captured.response : captured.respond(saved);
    onAnswerReady();
    if (captured.kind === "streaming") {
      visit.outlastResponse();
      passage.keepAlive(saved);
      onStreaming();
    }
    return captured.payload;
  };
  saved = ownership
    .settle(hasFailed, payloadOf, () => unavailable)
    .then((outcome) => {
      passage.emit({ type: "settled", outcome, late: visit.hasExpired });
    });
  await Promise.race([saved, streaming]);
}
