/** The last step: store the result, free the permits, and refund what is not to be counted. */
import { shortcutsOf } from "../http/shortcuts.ts";
import type { Ownership } from "../idempotency/claim.ts";
import type { Idempotency } from "../idempotency/options.ts";
import { capture, storeFailure, storeUnavailable } from "../idempotency/stored-response.ts";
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
  if (isHarmless || passage.relays(visit.turnedAwayBy, response)) ownership.state.release();

  const unavailable = storeUnavailable(response);
  const standIn = (): string => unavailable;
  const outcome = await ownership.settle(
    hasFailed,
    async () => {
      let payload: string | undefined;
      if (response) {
        const giveUp = (): Promise<void> => new Promise((resolve) => visit.whenAborted(resolve));
        [payload, ending.response] = await capture(response, {
          maxBytes: options.maxResponseBytes,
          inherited,
          giveUp,
          shortcuts: shortcutsOf(passage.platform),
        });
      }
      onAnswerReady();
      return payload ?? (threw ? storeFailure() : storeUnavailable());
    },
    standIn,
  );
  passage.emit({ type: "settled", outcome, late: visit.hasExpired });
}
