import { EdgewardError } from "../support/errors.ts";
import { checkNames, requiredFunction } from "../support/options.ts";
import { abortable } from "./abortable.ts";
import { type DerivedSignal, deriveSignal } from "./derive-signal.ts";
import type { RunOptions } from "./pool.ts";
import type { TaskContext } from "./task.ts";

/** The error is named `AbortError`, so that code which ignores cancellations ignores it too. */
function supersededError(): EdgewardError {
  const error = new EdgewardError("superseded", "edgeward: a newer call took this one's place");
  return Object.assign(error, { name: "AbortError" });
}

/**
 * Wraps `task` so that a new call aborts the one before. That call rejects with `superseded`, whatever its result.
 *
 * @example
 * ```ts
 * import { latestOnly } from "edgeward/async";
 *
 * const search = latestOnly(async (query: string) => `results for ${query}`);
 * const first = search("te").catch((error) => error.code);
 * const second = search("tea");
 * console.log([await first, await second]); // ["superseded", "results for tea"]
 * ```
 */
export function latestOnly<Input = void, Result = unknown>(
  task: (input: Input, context: TaskContext) => Result | PromiseLike<Result>,
): (input: Input, options?: RunOptions) => Promise<Result> {
  requiredFunction("task", task);
  let latest: DerivedSignal | undefined;

  return async (input, options = {}) => {
    checkNames("the call's options", options, ["signal"]);
    const previous = latest;
    const call = deriveSignal(options.signal);
    latest = call;
    previous?.abort(supersededError());
    try {
      return await abortable((context) => task(input, context), call.signal);
    } finally {
      call.dispose();
      if (latest === call) latest = undefined;
      // A newer call can come between the task's end and this line.
      call.signal.throwIfAborted();
    }
  };
}
