/** `until: "body"`: permits that are held for as long as the response's body is being written. */
import type { Reservation } from "../core/reservation.ts";
import { declaredLength } from "../http/body.ts";
import { watchBody } from "../http/watched-body.ts";
import type { PolicyCheck } from "../limits/check.ts";
import { ignore } from "../support/errors.ts";
import { onWorkers } from "../support/runtime.ts";
import { WIND_UP_MS } from "./frame.ts";
import type { GuardFrame } from "./options.ts";
import type { HandlerOutcome, Refused } from "./outcome.ts";
import { isAbortedOnlyByClient } from "./respond.ts";

/** Takes those permits out of the reservation, and returns the outcome with a body that frees them. */
export function holdPermitsForBody<Context>(
  frame: GuardFrame<Context>,
  reservation: Reservation<PolicyCheck<Context>>,
  outcome: HandlerOutcome | Refused,
  isHead: boolean,
): HandlerOutcome | Refused {
  if (outcome.kind !== "response") return outcome;
  const { response } = outcome;
  if (frame.host.knownBody?.(response) !== undefined) return outcome;
  const { body } = response;
  if (!body || body.locked) return outcome;
  if (isHead) {
    // A server may drop this body without cancelling it, and its writer would then go on with no permit.
    frame.waitUntil(windUp(body.cancel().catch(ignore)));
    return { ...outcome, response: new Response(null, response) };
  }

  const release = reservation.keepPermits((check) => check.untilBody);
  // `keepAlive` would give up soon after an abort, and a body can go on past the end of its grace.
  let letGo = ignore;
  frame.waitUntil(
    new Promise<void>((resolve) => {
      letGo = resolve;
    }),
  );
  const watched = watchBody(body, {
    length: declaredLength(response.headers),
    isForsaken: () => isAbortedOnlyByClient(response) && frame.shared.deadline.isForsaken,
    onStop: (cancelled) => frame.waitUntil(windUp(cancelled)),
    onEnd() {
      const released = release();
      frame.waitUntil(released);
      letGo();
      return released;
    },
  });
  return { ...outcome, response: new Response(watched, response) };
}

/**
 * What callbacks are shown of a HEAD whose body has been cancelled. Reading it must fail, since an empty body could get
 * the request refunded. The cancelled response will not do: on Workers it reads as empty.
 */
export function withUnreadableBody(response: Response): Response {
  const cancelled = new Error("edgeward: the body of a response to HEAD has been cancelled");
  return new Response(new ReadableStream({ start: (controller) => controller.error(cancelled) }), response);
}

/**
 * Gives the writer of a body that was cut short time to finish, and so to set its cost. Workers drops whatever is not
 * waited for, and a writer's work need not be part of its `cancel`, so there it gets the whole time.
 */
function windUp(cancelled: Promise<unknown>): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, WIND_UP_MS);
    if (!onWorkers()) cancelled.then(() => resolve(clearTimeout(timer)));
  });
}
