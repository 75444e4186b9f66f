import { checkNames, wholeNumber } from "../support/options.ts";
import { type Key, toKey } from "./key.ts";
import { createLanes } from "./lanes.ts";
import type { RunOptions } from "./pool.ts";
import type { Task } from "./task.ts";

export interface SerialQueueOptions {
  /** Past this many waiting tasks, under all keys together, `run` rejects with `queue-full`. Default 10,000. */
  maxWaiting?: number | undefined;
  /** The same, past this many keys with a task running. Default 10,000. */
  maxKeys?: number | undefined;
}

export interface SerialRunOptions extends RunOptions {
  /** Tasks wait only for those with the same key. Those without one share a line. */
  key?: Key | undefined;
}

export interface SerialQueue {
  run<Result>(task: Task<Result>, options?: SerialRunOptions): Promise<Result>;
  readonly running: number;
  readonly waiting: number;
}

/** Runs tasks one after another, in order of arrival. A failure goes to its own caller and stops nothing. */
export function createSerialQueue(options: SerialQueueOptions = {}): SerialQueue {
  checkNames("createSerialQueue's options", options, ["maxWaiting", "maxKeys"]);
  const lanes = createLanes(1, options.maxWaiting, wholeNumber("maxKeys", options.maxKeys ?? 10_000));
  return {
    async run(task, runOptions = {}) {
      checkNames("run's options", runOptions, ["key", "signal"]);
      const { key, signal } = runOptions;
      return lanes.run(key === undefined ? key : toKey(key), task, signal);
    },
    get running() {
      return lanes.running;
    },
    get waiting() {
      return lanes.waiting;
    },
  };
}
