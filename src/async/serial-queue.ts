import { checkNames, wholeNumber } from "../support/options.ts";
import { type TaskKey, toTaskKey } from "./key.ts";
import { createKeyedSemaphore } from "./keyed-semaphore.ts";
import type { RunOptions } from "./pool.ts";
import type { Task } from "./task.ts";

export interface SerialQueueOptions {
  /** Past this many waiting tasks, under all keys together, `run` rejects with `queue-full`. Default 10,000. */
  maxWaiting?: number | undefined;
  /** Past this many keys with a task running, `run` rejects with `queue-full` for a new key. Default 10,000. */
  maxKeys?: number | undefined;
}

export interface SerialRunOptions extends RunOptions {
  /** Tasks wait only for those with the same key. Those without one share one queue. */
  key?: TaskKey | undefined;
}

export interface SerialQueue {
  run<Result>(task: Task<Result>, options?: SerialRunOptions): Promise<Result>;
  readonly running: number;
  readonly waiting: number;
}

/**
 * Runs tasks one after another, in order of arrival. A failure goes to its own caller and stops nothing.
 *
 * @example
 * ```ts
 * import { createSerialQueue } from "edgeward/async";
 *
 * const queue = createSerialQueue();
 * let balance = 0;
 * async function deposit(): Promise<void> {
 *   const before = balance;
 *   await Promise.resolve(); // Without the queue, the other deposit would read the balance here.
 *   balance = before + 5;
 * }
 * await Promise.all([queue.run(deposit, { key: "alice" }), queue.run(deposit, { key: "alice" })]);
 * console.log(balance); // 10
 * ```
 */
export function createSerialQueue(options: SerialQueueOptions = {}): SerialQueue {
  checkNames("createSerialQueue's options", options, ["maxWaiting", "maxKeys"]);
  const semaphore = createKeyedSemaphore(
    1,
    options.maxWaiting,
    wholeNumber("maxKeys", options.maxKeys ?? 10_000),
  );
  return {
    async run(task, runOptions = {}) {
      checkNames("run's options", runOptions, ["key", "signal"]);
      const { key, signal } = runOptions;
      return semaphore.run(key === undefined ? key : toTaskKey(key), task, signal);
    },
    get running() {
      return semaphore.running;
    },
    get waiting() {
      return semaphore.waiting;
    },
  };
}
