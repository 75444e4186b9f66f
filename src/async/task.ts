/** The context that every callback receives. `attempt` counts from 1, and is always 1 where nothing is retried. */
export interface TaskContext {
  signal: AbortSignal;
  attempt: number;
}

/** Work that has not started yet. */
export type Task<Result> = (context: TaskContext) => Result | PromiseLike<Result>;
