/** Decides a request's checks together: all of them are charged, or none. */
import type { Algorithm, AlgorithmName, Check, Decision } from "./algorithm.ts";
import { bucket } from "./bucket.ts";
import { concurrency } from "./concurrency.ts";
import { fixed } from "./fixed.ts";
import { sliding } from "./sliding.ts";

/** A counter's key names its algorithm, so a state only ever comes back to the algorithm that made it. */
export const ALGORITHMS: Record<AlgorithmName, Algorithm<unknown>> = { sliding, bucket, fixed, concurrency };

export interface CounterReading {
  check: Check;
  /** The counter's stored state, if it has one. */
  state: unknown;
  /** False for a check that is only reported, and can neither refuse nor be charged. */
  applies: boolean;
}

export interface Ruling {
  isLimited: boolean;
  /** One for each check, in order. */
  decisions: Decision[];
  /** The new state of each counter that was charged. */
  writes: [key: string, state: unknown][];
}

/** `token` names the holder of any permits. A `peek` charges nothing. */
export function decide(
  counters: readonly CounterReading[],
  now: number,
  token: string,
  peek = false,
): Ruling {
  const decisions = counters.map(({ check, state, applies }): Decision => {
    const { remaining, resetMs, waitMs } = ALGORITHMS[check.algorithm].read(state, check, now);
    const retryAfterMs = !applies ? 0 : check.cost > check.burst ? Infinity : waitMs;
    const allowed = retryAfterMs === 0;
    return { allowed, limit: check.limit, remaining: Math.max(0, remaining), resetMs, retryAfterMs };
  });
  const isLimited = counters.some(({ check }, index) => !decisions[index]?.allowed && !check.dryRun);
  const writes: Ruling["writes"] = [];
  if (isLimited || peek) return { isLimited, decisions, writes };

  counters.forEach(({ check, state, applies }, index) => {
    const decision = decisions[index] as Decision;
    if (!applies || !decision.allowed || check.cost === 0) return;
    const algorithm = ALGORITHMS[check.algorithm];
    const charged = algorithm.charge(state, check, now, token);
    writes.push([check.key, charged]);
    decision.remaining -= check.cost;
    decision.resetMs = algorithm.read(charged, check, now).resetMs;
  });
  return { isLimited, decisions, writes };
}
