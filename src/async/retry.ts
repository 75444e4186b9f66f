import { checkNames, optionalFunction, requiredFunction } from "../support/options.ts";
import { abortable } from "./abortable.ts";
import { runAttempt } from "./attempt.ts";
import { deriveSignal } from "./derive-signal.ts";
import { RetryError } from "./retry-error.ts";
import { createSchedule, SCHEDULE_OPTIONS, type ScheduleOptions } from "./schedule.ts";
import { sleep } from "./sleep.ts";
import type { Task, TaskContext } from "./task.ts";

export interface RetryEvent extends TaskContext {
  /** What attempt number `attempt` failed with. */
  error: unknown;
  delayMs: number;
}

export interface RetryOptions extends ScheduleOptions {
  /** Whether an error is transient. One that is not is thrown as it is. Default: all are. */
  shouldRetry?: ((error: unknown, context: TaskContext) => boolean | PromiseLike<boolean>) | undefined;
  /** The milliseconds that a server asked for, which replace the backoff. Default: `error.retryAfterMs`. */
  retryAfter?: ((error: unknown, context: TaskContext) => number | undefined) | undefined;
  /** Awaited before each wait. If it throws, so does the call. */
  onRetry?: ((event: RetryEvent) => unknown) | undefined;
  /** Ends the attempt or the wait at once, with the signal's reason. */
  signal?: AbortSignal | undefined;
}

const retryAfterOf = (error: unknown): number | undefined =>
  (error as { retryAfterMs?: number })?.retryAfterMs;

/**
 * Runs `task` until it succeeds. When attempts or time run out, it rejects with a `RetryError`.
 *
 * @example
 * ```ts
 * import { retry } from "edgeward/async";
 *
 * const result = await retry(
 *   ({ attempt }) => {
 *     if (attempt < 3) throw new Error("not yet");
 *     return `done on attempt ${attempt}`;
 *   },
 *   { maxAttempts: 5, backoff: { base: "10ms" } },
 * );
 * console.log(result); // "done on attempt 3"
 * ```
 */
export async function retry<Result>(task: Task<Result>, options: RetryOptions = {}): Promise<Result> {
  requiredFunction("task", task);
  checkNames("retry's options", options, [
    ...SCHEDULE_OPTIONS,
    "shouldRetry",
    "retryAfter",
    "onRetry",
    "signal",
  ]);
  const schedule = createSchedule(options, false);
  const shouldRetry = requiredFunction("shouldRetry", options.shouldRetry ?? (() => true));
  const retryAfter = requiredFunction("retryAfter", options.retryAfter ?? retryAfterOf);
  const onRetry = optionalFunction("onRetry", options.onRetry);

  const nextDelay = schedule.begin();
  const { signal, dispose } = deriveSignal(options.signal, schedule.timeoutMs);
  let attempt = 1;
  try {
    for (; ; attempt++) {
      const context = { signal, attempt };
      const outcome = await runAttempt(task, context, schedule.attemptTimeoutMs);
      if ("value" in outcome) return outcome.value;
      const { error } = outcome;
      if (!(await abortable(() => shouldRetry(error, context), signal))) throw error;
      const delayMs = nextDelay(retryAfter(error, context));
      if (typeof delayMs === "string") throw new RetryError(delayMs, attempt, error);
      await abortable(() => onRetry?.({ ...context, error, delayMs }), signal);
      await sleep(delayMs, { signal });
    }
  } catch (error) {
    throw signal.aborted && !options.signal?.aborted ? new RetryError("time", attempt, error) : error;
  } finally {
    dispose();
  }
}
