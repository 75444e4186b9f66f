import { EdgewardError } from "../support/errors.ts";
import { checkNames, requiredFunction } from "../support/options.ts";
import { abortable } from "./abortable.ts";
import { type DerivedSignal, deriveSignal } from "./derive-signal.ts";
import type { RunOptions } from "./pool.ts";
import type { TaskContext } from "./task.ts";

/** Named as the platform names a cancellation, which is what code that ignores those looks for. */
function supersededError(): EdgewardError {
  const error = new EdgewardError("superseded", "edgeward: a newer call took this one's place");
  return Object.assign(error, { name: "AbortError" });
}

/** Wraps `task` so that a new call aborts the one before, which rejects with `superseded` whatever it gives. */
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
