import type { Refusal } from "../http/problem.ts";
import { ignore } from "../support/errors.ts";
import { discard, type Passage } from "./passage.ts";
import type { Timeout } from "./timeout-options.ts";
import type { Answer, Visit } from "./visit.ts";

export function timeoutRefusal({ hasKey }: Visit): Refusal {
  return hasKey
    ? {
        code: "timeout",
        status: 504,
        detail: "The request took too long. Retry with the same key for its result.",
        retryAfterMs: 1000,
      }
    : { code: "timeout", status: 504, detail: "The request took too long." };
}

/** Gives what `work` gives, or a 504 at the deadline, after which the work goes on in the background. */
export function underDeadline<Context>(
  passage: Passage<Context>,
  timeout: Timeout,
  work: () => Promise<Answer>,
): Promise<Answer> {
  const { visit } = passage;
  const isClaimedOutside = visit.idempotency !== undefined;

  return new Promise((resolve, reject) => {
    const lift = visit.addDeadline(timeout, () => {
      visit.overrun = { by: passage, work: running };
      passage.detach();
      resolve(passage.refuse(timeoutRefusal(visit)));
      const report = (error: unknown): void => {
        if (error !== undefined) passage.emit({ type: "late-error", error });
      };
      // A claim further out still has to store the late response.
      const ending = running
        .then(isClaimedOutside ? ignore : discard)
        .then(() => report(passage.caughtError()), report);
      passage.keepAlive(ending);
    });
    const running = work();
    running.then(lift, lift);
    running.then(resolve, reject);
  });
}
