import { type Duration, toMs } from "../support/duration.ts";
import { onAbort } from "./abort.ts";

export interface SleepOptions {
  /** Ends the wait at once, with the signal's reason. */
  signal?: AbortSignal | undefined;
}

/** Waits for `duration`, which is at most 24 days. */
export function sleep(duration: Duration, { signal }: SleepOptions = {}): Promise<void> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(
      () => {
        unsubscribe();
        resolve();
      },
      toMs("duration", duration, 0),
    );
    const unsubscribe = onAbort(signal, (reason) => {
      clearTimeout(timer);
      reject(reason);
    });
  });
}
