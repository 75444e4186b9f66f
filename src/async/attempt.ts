import { abortable } from "./abortable.ts";
import { deriveSignal } from "./derive-signal.ts";
import type { Task, TaskContext } from "./task.ts";

export type AttemptOutcome<Result> = { value: Result } | { error: unknown };

/** Runs one attempt under a signal of its own. It returns a failure, and throws only if the whole call is aborted. */
export async function runAttempt<Result>(
  task: Task<Result>,
  call: TaskContext,
  timeoutMs: number,
): Promise<AttemptOutcome<Result>> {
  const { signal, dispose } = deriveSignal(call.signal, timeoutMs);
  try {
    return { value: await abortable(task, signal, call.attempt) };
  } catch (error) {
    call.signal.throwIfAborted();
    return { error };
  } finally {
    dispose();
  }
}
