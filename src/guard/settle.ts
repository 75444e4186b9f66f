/** The last step: store the result, free the permits, and refund what is not to be counted. */
import type { ClaimResult, Reservation } from "../core/reservation.ts";
import { type Capture, capture } from "../idempotency/capture.ts";
import type { Idempotency } from "../idempotency/options.ts";
import { storeFailure, storeUnavailable } from "../idempotency/stored-response.ts";
import type { PolicyCheck } from "../limits/check.ts";
import { holdPermitsForBody, withUnreadableBody } from "./body-permits.ts";
import type { Intent } from "./identify.ts";
import type { GuardFrame } from "./options.ts";
import { type HandlerOutcome, type Outcome, type Refused, responseOf, sentOf, threw } from "./outcome.ts";
import { dependsOnResponse, recount } from "./recount.ts";
import { asksToRelease } from "./release-on.ts";

interface Settling {
  /** The response to send. Storing one uses up its body, so this takes its place. */
  response: Response | undefined;
  /** What has to be done before it is sent. */
  beforeSending?: Promise<unknown>;
}

/** Resolves once the store has been told, or at the deadline if only that is still to be done. */
export async function settle<Context>(
  frame: GuardFrame<Context>,
  intent: Intent<Context>,
  reservation: Reservation<PolicyCheck<Context>>,
  ran: Outcome,
): Promise<Outcome> {
  // A timeout mounted further in has answered. The result to settle is that of the work behind its 504.
  if (ran.kind === "timed-out") {
    const late = ran.late.then((result) => settle(frame, intent, reservation, result)).catch(threw);
    late.then(frame.keepAlive());
    return { ...ran, late };
  }

  const { checks, isHead } = intent;
  const outcome = checks.some((check) => check.untilBody)
    ? holdPermitsForBody(frame, reservation, ran, isHead)
    : ran;
  const options = intent.keyed && frame.settings.idempotency;
  const { response, beforeSending } = options
    ? await settleClaim(frame, options, reservation, outcome)
    : { response: responseOf(outcome), beforeSending: reservation.settle() };
  const isBodyCancelled = isHead && outcome !== ran;
  const shown = response && isBodyCancelled ? withUnreadableBody(response) : response;
  const isRefusal = outcome.kind === "refused";
  const calls =
    shown && checks.some(dependsOnResponse)
      ? Promise.all([
          beforeSending,
          recount(frame, { checks, charges: reservation.charges, response: shown, isRefusal }),
        ])
      : Promise.resolve(beforeSending);
  // A finished response is worth more than a 504, even if its save has yet to be confirmed.
  if (!(await frame.shared.deadline.waitUnlessDue(calls))) frame.waitUntil(calls);
  return response && response !== responseOf(outcome)
    ? { kind: "response", response, error: sentOf(outcome).error }
    : outcome;
}

async function settleClaim<Context>(
  frame: GuardFrame<Context>,
  { releaseOn, maxResponseBytes, recordEvents }: Idempotency<Context>,
  reservation: Reservation,
  outcome: HandlerOutcome | Refused,
): Promise<Settling> {
  const { host, shared } = frame;
  const response = responseOf(outcome);
  const unavailable = (): string => storeUnavailable(response);
  const store = async (payload?: string): Promise<void> => {
    const result: ClaimResult | undefined =
      payload === undefined ? undefined : { payload, payloadIfTooLarge: unavailable };
    const settlement = await reservation.settle(result);
    frame.emit({ type: "settled", outcome: settlement, late: shared.deadline.hasExpired });
  };

  // Work that fails after our own abort has no result: its error is only that abort coming back.
  const hasFailed = outcome.kind === "threw" || sentOf(outcome).error !== undefined;
  const wasCutShort = hasFailed && shared.deadline.isAborted;
  const status = outcome.kind === "threw" ? 500 : response?.status;
  if (outcome.kind === "refused") reservation.markUnused();
  if (status && !wasCutShort && !reservation.isUnused) {
    const isReleased =
      typeof releaseOn === "function"
        ? await asksToRelease(frame, releaseOn, response)
        : releaseOn.includes(status);
    if (isReleased) reservation.markUnused();
  }
  if (reservation.isUnused || wasCutShort) return { response, beforeSending: store() };

  if (outcome.kind === "lost")
    frame.emit({
      type: "warning",
      code: "callback-failed",
      topic: "late-response-lost",
      message: outcome.warning,
    });
  if (!response)
    return { response, beforeSending: store(outcome.kind === "threw" ? storeFailure() : unavailable()) };

  let captured: Capture;
  try {
    captured = await capture(response, {
      maxBytes: Math.max(maxResponseBytes, shared.claimOptions?.maxResponseBytes ?? 0),
      recordEvents,
      outerHeaders: host.outerHeaders,
      knownBody: host.knownBody?.(response),
      deadline: shared.deadline,
    });
  } catch (error) {
    await store(unavailable());
    throw error;
  }
  if (captured.kind === "ready")
    return { response: captured.response, beforeSending: store(captured.payload) };

  // The body is still being written. It is sent as it comes, and its end waits for the save.
  shared.deadline.outlastResponse();
  const saved = captured.payload.then(store).finally(frame.keepAlive());
  return { response: captured.respond(saved) };
}
