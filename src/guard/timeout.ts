/** The deadline that the whole path runs under. */
import type { Timeout } from "../core/deadline.ts";
import type { Refusal } from "../http/problem.ts";
import type { Frame } from "./frame.ts";
import { type Outcome, sentOf, threw } from "./outcome.ts";
import { refusalResponse } from "./respond.ts";
import type { SharedState } from "./shared-state.ts";

export function timeoutRefusal({ key }: SharedState): Refusal {
  if (key === undefined) return { code: "timeout", status: 504, detail: "The request took too long." };
  const detail = "The request took too long. Retry with the same key for its result.";
  return { code: "timeout", status: 504, detail, retryAfterMs: 1000 };
}

/**
 * Resolves with the outcome of `work` or, if the deadline comes first, with a 504. It never rejects.
 *
 * The work is not stopped by its 504. It goes on to its end, which for the guard is to settle. That is how a late
 * result is stored for the retry.
 */
export function underDeadline<Context>(
  frame: Frame<Context>,
  timeout: Timeout | undefined,
  work: () => Promise<Outcome>,
): Promise<Outcome> {
  if (!timeout) return work().catch(threw);
  return new Promise((resolve) => {
    let running: Promise<Outcome>;
    const lift = frame.shared.deadline.add(timeout, () => resolve(timeOut(frame, running)));
    // The work starts second, so that its first step already sees the deadline.
    running = work().catch(threw);
    running.then((outcome) => {
      lift();
      resolve(outcome);
    });
  });
}

async function timeOut<Context>(frame: Frame<Context>, late: Promise<Outcome>): Promise<Outcome> {
  frame.host.detach?.();
  const letGo = frame.keepAlive();
  late.then((outcome) => {
    const { error } = sentOf(outcome);
    if (error !== undefined) frame.emit({ type: "late-error", error });
    letGo();
  });
  const sent = await refusalResponse(frame, timeoutRefusal(frame.shared)).then(
    (response) => ({ kind: "response", response }) as const,
    threw,
  );
  return { kind: "timed-out", sent, late };
}
