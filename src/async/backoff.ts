import { type Duration, toMs } from "../support/duration.ts";
import { checkNames, oneOf, requiredFunction, wholeNumber } from "../support/options.ts";

export type Jitter = "full" | "equal" | "decorrelated" | "additive" | "none";

export interface BackoffOptions {
  /** The first delay, before jitter. Default 100 ms. */
  base?: Duration | undefined;
  /** No delay is longer. Default 10 s. */
  cap?: Duration | undefined;
  /** Default `"full"`: anywhere from zero to the whole delay. */
  jitter?: Jitter | undefined;
  /** Returns a number from 0 up to 1. Default `Math.random`. */
  random?: (() => number) | undefined;
}

/** The milliseconds to wait after failed attempt number `attempt`, given the wait before that one. */
export type Backoff = (attempt: number, previousMs?: number) => number;

/**
 * Returns an exponential backoff: `min(cap, base * 2^(attempt - 1))`, with jitter.
 *
 * @example
 * ```ts
 * import { backoff } from "edgeward/async";
 *
 * const delayAfter = backoff({ base: "1s", cap: "5s", jitter: "none" });
 * console.log([1, 2, 3, 4].map((attempt) => delayAfter(attempt))); // [1000, 2000, 4000, 5000]
 * ```
 */
export function backoff(options: BackoffOptions = {}): Backoff {
  checkNames("backoff", options, ["base", "cap", "jitter", "random"]);
  const baseMs = toMs("backoff.base", options.base ?? 100, 0);
  const capMs = toMs("backoff.cap", options.cap ?? Math.max(baseMs, 10_000), 0);
  const jitter = oneOf("backoff.jitter", options.jitter, [
    "full",
    "equal",
    "decorrelated",
    "additive",
    "none",
  ]);
  const random = requiredFunction("backoff.random", options.random ?? Math.random);

  return (attempt, previousMs) => {
    // 2^31 passes any cap, and a larger power would reach Infinity, which times a base of 0 is NaN.
    const delayMs = Math.min(capMs, baseMs * 2 ** Math.min(wholeNumber("attempt", attempt) - 1, 31));
    const [lowMs, highMs] = {
      full: [0, delayMs],
      equal: [delayMs / 2, delayMs],
      // A caller that keeps no state, such as a job queue, still gets waits that grow.
      decorrelated: [baseMs, Math.max(baseMs, (previousMs ?? Math.max(baseMs, delayMs / 2)) * 3)],
      additive: [delayMs, delayMs + baseMs],
      none: [delayMs, delayMs],
    }[jitter] as [number, number];
    return Math.min(capMs, Math.round(lowMs + random() * (highMs - lowMs)));
  };
}
