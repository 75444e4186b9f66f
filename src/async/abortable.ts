import { onAbort } from "./abort.ts";
import type { Task } from "./task.ts";

/** Starts `task` unless `signal` has aborted, and stops waiting for it when it does, even if it goes on. */
export async function abortable<Result>(
  task: Task<Result>,
  signal: AbortSignal,
  attempt = 1,
): Promise<Result> {
  signal.throwIfAborted();
  let unsubscribe!: () => void;
  try {
    return await new Promise<Result>((resolve, reject) => {
      unsubscribe = onAbort(signal, reject);
      Promise.resolve(task({ signal, attempt })).then(resolve, reject);
    });
  } finally {
    unsubscribe();
  }
}
