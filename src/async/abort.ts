import { ignore } from "../support/errors.ts";

/** Calls `listener` with the reason when `signal` aborts, or now if it has. Returns what removes it. */
export function onAbort(signal: AbortSignal | undefined, listener: (reason: unknown) => void): () => void {
  if (!signal) return ignore;
  const notify = (): void => listener(signal.reason);
  if (signal.aborted) notify();
  else signal.addEventListener("abort", notify, { once: true });
  return () => signal.removeEventListener("abort", notify);
}
