import { backoff } from "../../async/backoff.ts";
import { sleep } from "../../async/sleep.ts";
import { type CallScope, reportFailure } from "../call-scope.ts";

/** How long a failed save or release of a claim goes on being retried in the background. */
export const RETRY_FOR_MS = 60_000;

/**
 * Repeats a call that is safe to repeat until it succeeds or `forMs` has passed, and reports each failure.
 * Returns `undefined` if it never succeeded.
 */
export async function persist<Result>(
  scope: CallScope,
  operation: string,
  forMs: number,
  call: () => Promise<Result>,
  onFailure?: () => void,
): Promise<Result | undefined> {
  const endsAt = performance.now() + forMs;
  for (let attempt = 1; ; attempt++) {
    try {
      return await call();
    } catch (error) {
      const { reason } = reportFailure(scope, operation, error);
      onFailure?.();
      // Where calls are limited, the few that are left have to cover more time.
      const base = scope.budget.callsLeft < Infinity ? 500 : 100;
      const delayMs = backoff({ base, cap: base * 20, jitter: "equal" })(attempt);
      if (reason === "call-budget" || performance.now() + delayMs > endsAt) return undefined;
      await sleep(delayMs);
    }
  }
}

/** Waits for the first try only. If that fails, the others are made in the background. */
export function persistInBackground(
  scope: CallScope,
  operation: string,
  call: () => Promise<unknown>,
): Promise<void> {
  return new Promise((resolve) => {
    let hasFailed = false;
    const tries = persist(scope, operation, RETRY_FOR_MS, call, () => {
      if (!hasFailed) scope.waitUntil(tries);
      hasFailed = true;
      resolve();
    });
    tries.then(() => resolve());
  });
}
