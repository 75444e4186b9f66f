import { type Duration, toMs } from "../support/duration.ts";
import { invalid, isObject } from "../support/options.ts";
import { onAbort } from "./abort.ts";

export interface SleepOptions {
  /** Ends the wait at once, with the signal's reason. */
  signal?: AbortSignal | undefined;
}

/**
 * Waits for `duration`, which is at most 24 days.
 *
 * @example
 * ```ts
 * import { sleep } from "edgeward/async";
 *
 * const controller = new AbortController();
 * const wait = sleep("1h", { signal: controller.signal });
 * controller.abort(new Error("shutting down"));
 * console.log(await wait.catch((error) => error.message)); // "shutting down"
 * ```
 */
export function sleep(duration: Duration, options: SleepOptions = {}): Promise<void> {
  return new Promise((resolve, reject) => {
    // Other members are ignored, so that a task can pass its whole context.
    if (!isObject(options) || "aborted" in options) invalid("sleep's options", "{ signal }", options);
    const ms = toMs("duration", duration, 0);
    let timer: ReturnType<typeof setTimeout> | undefined;
    // Subscribing comes first, so that an invalid signal throws before there is a timer to leave behind.
    const unsubscribe = onAbort(options.signal, (reason) => {
      clearTimeout(timer);
      reject(reason);
    });
    if (options.signal?.aborted) return;
    timer = setTimeout(() => {
      unsubscribe();
      resolve();
    }, ms);
  });
}
