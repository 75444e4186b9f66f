import { ignore } from "../support/errors.ts";
import { invalid } from "../support/options.ts";

/** Calls `listener` with the reason when `signal` aborts, or now if it has. Returns what removes it. */
export function onAbort(
  signal: AbortSignal | null | undefined,
  listener: (reason: unknown) => void,
): () => void {
  if (signal == null) return ignore;
  if (!signal.addEventListener) invalid("signal", "an AbortSignal", signal);
  const notify = (): void => listener(signal.reason);
  if (signal.aborted) notify();
  else signal.addEventListener("abort", notify, { once: true });
  return () => signal.removeEventListener("abort", notify);
}
