/** The path of a request: identify, admit, run, settle, all under the deadline. */

import { shortcutsOf } from "../hosts/shortcuts.ts";
import { withFields } from "../http/headers.ts";
import type { Refusal } from "../http/problem.ts";
import { rateLimitFields } from "../http/rate-limit-fields.ts";
import { Ownership } from "../idempotency/claim.ts";
import { restore } from "../idempotency/stored-response.ts";
import { isPermit } from "../stores/store.ts";
import { ignore } from "../support/errors.ts";
import { admit, undo } from "./admit.ts";
import { timeoutRefusal, underDeadline } from "./deadline.ts";
import { type Inspectable, type Intent, identify } from "./identify.ts";
import { KeyedBody } from "./keyed-body.ts";
import type { Settings } from "./options.ts";
import { discard, type Passage } from "./passage.ts";
import { type Claimed, settle } from "./settle.ts";
import type { Answer } from "./visit.ts";

export async function guardRequest<Context>(
  settings: Settings<Context>,
  passage: Inspectable<Context>,
): Promise<Answer> {
  const { visit } = passage;
  passage.post = shortcutsOf(passage.platform)?.post;
  const body = new KeyedBody(passage);
  const work = async (): Promise<Answer> => {
    const intent = await identify(settings, passage, body).catch((error) => {
      body.handOver();
      throw error;
    });
    if ("code" in intent || visit.isPastDeadline) {
      body.handOver();
      return turnAway(passage, "code" in intent ? intent : timeoutRefusal(visit));
    }
    const needsSettling =
      !!intent.keyed || intent.checks.some((check) => isPermit(check) || check.policy.countIf);
    const running = admitAndRun(settings, passage, intent, needsSettling, body);
    // Workers drops a request's work when its client disconnects, which would strand what it holds.
    if (needsSettling) passage.keepAlive(running);
    return running;
  };

  const response = await (settings.timeout ? underDeadline(passage, settings.timeout, work) : work());
  const fields = rateLimitFields(visit.advertised, settings.dialects, visit.decidedAt);
  return response && withFields(response, fields, visit.hasOrigin);
}

async function admitAndRun<Context>(
  settings: Settings<Context>,
  passage: Inspectable<Context>,
  intent: Intent<Context>,
  needsSettling: boolean,
  body: KeyedBody<Context>,
): Promise<Answer> {
  const { visit } = passage;
  const entry = await admit(settings, passage, intent).finally(() => body.handOver());
  if (entry.kind === "refused") return turnAway(passage, entry.refusal);
  if (entry.kind === "replay") return replay(passage, entry.payload);
  const { grants } = entry;
  if (visit.isPastDeadline || (intent.keyed && visit.isAborted)) {
    passage.waitUntil(Promise.all(grants.map(undo)));
    return turnAway(passage, timeoutRefusal(visit));
  }

  let claimed: Claimed<Context> | undefined;
  for (const { hold } of grants) {
    if (hold.ticket.claim && intent.keyed && settings.idempotency) {
      const { prefix } = settings.store(passage.context);
      const options = settings.idempotency;
      claimed = { options, ownership: new Ownership(prefix, intent.keyed, hold, visit, options.maxRunMs) };
      visit.idempotency = claimed.ownership.state;
    } else if (hold.ticket.token) {
      hold.keep(visit.remainingMs, ignore);
      visit.whenAborted(hold.letLapse);
    }
  }
  passage.emit({ type: "admitted", decisions: visit.rateLimit, attempt: visit.idempotency?.attempt });
  const running = passage.runHandler();
  if (!needsSettling) return running;

  const response = await running.catch(() => undefined);
  const { overrun } = visit;
  // A timeout mounted further in has answered 504. The result to settle is that of the work behind it.
  if (
    overrun &&
    overrun.by.depth > passage.depth &&
    (overrun.by.context === passage.context || passage.relays(overrun.by, response))
  ) {
    passage.keepAlive(settle(passage, grants, claimed, overrun.work).then(claimed ? discard : ignore));
    return running;
  }
  return settle(passage, grants, claimed, running);
}

function turnAway<Context>(passage: Passage<Context>, refusal: Refusal): Promise<Answer> | undefined {
  passage.visit.turnedAwayBy = passage;
  // After a 504 there is nobody to tell.
  return passage.visit.hasExpired ? undefined : passage.refuse(refusal);
}

function replay<Context>(passage: Passage<Context>, payload: string): Answer | Promise<Answer> {
  const stored = restore(payload);
  if ("code" in stored) return turnAway(passage, stored);
  passage.emit({ type: "replayed", status: stored.status });
  return passage.answer(stored, [["Idempotent-Replayed", "true"]], false);
}
