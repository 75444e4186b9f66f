import { checkNames, wholeNumber } from "../support/options.ts";
import { createKeyedSemaphore } from "./keyed-semaphore.ts";
import type { Task } from "./task.ts";

export interface PoolOptions {
  /** How many tasks run at once. */
  concurrency: number;
  /** Past this many waiting tasks, `run` rejects with `queue-full`. Default 10,000. */
  maxWaiting?: number | undefined;
}

export interface RunOptions {
  /** Ends this caller's wait at once, and is passed on to the task. */
  signal?: AbortSignal | undefined;
}

export interface Pool {
  run<Result>(task: Task<Result>, options?: RunOptions): Promise<Result>;
  readonly running: number;
  readonly waiting: number;
}

/**
 * Limits how many tasks run at once. The others start in order of arrival.
 *
 * @example
 * ```ts
 * import { createPool } from "edgeward/async";
 *
 * const pool = createPool({ concurrency: 2 });
 * const results = [1, 2, 3].map((id) => pool.run(async () => id * 10));
 * console.log([pool.running, pool.waiting]); // [2, 1]
 * console.log(await Promise.all(results)); // [10, 20, 30]
 * ```
 */
export function createPool(options: PoolOptions): Pool {
  checkNames("createPool's options", options, ["concurrency", "maxWaiting"]);
  const semaphore = createKeyedSemaphore(wholeNumber("concurrency", options.concurrency), options.maxWaiting);
  return {
    async run(task, runOptions = {}) {
      checkNames("run's options", runOptions, ["signal"]);
      return semaphore.run(undefined, task, runOptions.signal);
    },
    get running() {
      return semaphore.running;
    },
    get waiting() {
      return semaphore.waiting;
    },
  };
}
