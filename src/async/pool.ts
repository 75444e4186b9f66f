import { checkNames, wholeNumber } from "../support/options.ts";
import { createLanes } from "./lanes.ts";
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

/** Limits how many tasks run at once. The others start in order of arrival. */
export function createPool(options: PoolOptions): Pool {
  checkNames("createPool's options", options, ["concurrency", "maxWaiting"]);
  const lanes = createLanes(wholeNumber("concurrency", options.concurrency), options.maxWaiting);
  return {
    async run(task, runOptions = {}) {
      checkNames("run's options", runOptions, ["signal"]);
      return lanes.run(undefined, task, runOptions.signal);
    },
    get running() {
      return lanes.running;
    },
    get waiting() {
      return lanes.waiting;
    },
  };
}
