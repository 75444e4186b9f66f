import { type Duration, toMs } from "../support/duration.ts";
import { checkNames, requiredFunction } from "../support/options.ts";
import { abortable } from "./abortable.ts";
import { deriveSignal } from "./derive-signal.ts";
import type { Task } from "./task.ts";

export interface WithTimeoutOptions<Fallback = never> {
  /** Cancels the work and the wait, with the signal's own reason. */
  signal?: AbortSignal | undefined;
  /** The result if time runs out, even when it is `undefined`. It hides no other failure. */
  fallback?: Fallback;
}

/**
 * Runs `task` for at most `duration`. Then its signal aborts, and the call rejects with a `TimeoutError`.
 *
 * @example
 * ```ts
 * import { sleep, withTimeout } from "edgeward/async";
 *
 * const result = await withTimeout(({ signal }) => sleep("1h", { signal }), "10ms", { fallback: "too slow" });
 * console.log(result); // "too slow"
 * ```
 */
export async function withTimeout<Result, Fallback = never>(
  task: Task<Result>,
  duration: Duration,
  options: WithTimeoutOptions<Fallback> = {},
): Promise<Result | Fallback> {
  requiredFunction("task", task);
  checkNames("withTimeout's options", options, ["signal", "fallback"]);
  const { signal, dispose } = deriveSignal(options.signal, toMs("duration", duration, 0));
  try {
    return await abortable(task, signal);
  } catch (error) {
    // An outer deadline's reason is a TimeoutError too, so the name does not tell whose time ran out.
    const hasTimedOut = signal.aborted && !options.signal?.aborted;
    if (hasTimedOut && "fallback" in options) return options.fallback as Fallback;
    throw error;
  } finally {
    dispose();
  }
}
