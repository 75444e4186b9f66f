import { abortable } from "./abortable.ts";
import { deriveSignal } from "./derive-signal.ts";
import type { Task, TaskContext } from "./task.ts";

export type Outcome<Result> = { value: Result } | { error: unknown };

/** Runs one attempt under a signal of its own. Its failure is a value; only the end of the whole call throws. */
export async function runAttempt<Result>(
  task: Task<Result>,
  call: TaskContext,
  timeoutMs: number,
): Promise<Outcome<Result>> {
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
