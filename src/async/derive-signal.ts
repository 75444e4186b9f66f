import { timeoutError } from "../support/errors.ts";
import { onAbort } from "./abort.ts";

export interface DerivedSignal {
  signal: AbortSignal;
  abort(reason: unknown): void;
  /** Stops following the parent and clears the timer, without aborting. */
  dispose(): void;
}

/**
 * Returns a signal that aborts with `parent`, or after `timeoutMs`. `AbortSignal.any` and `AbortSignal.timeout`
 * cannot be disposed of, and on Node 20 they leak under a parent that lives long.
 */
export function deriveSignal(parent: AbortSignal | null | undefined, timeoutMs = Infinity): DerivedSignal {
  const controller = new AbortController();
  const abort = (reason: unknown): void => controller.abort(reason);
  const unsubscribe = onAbort(parent, abort);
  const timer =
    timeoutMs < Infinity
      ? setTimeout(() => abort(timeoutError(`edgeward: timed out after ${timeoutMs} ms`)), timeoutMs)
      : undefined;
  return {
    signal: controller.signal,
    abort,
    dispose() {
      unsubscribe();
      clearTimeout(timer);
    },
  };
}
