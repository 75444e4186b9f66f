import { invalid } from "./options.ts";

/** Milliseconds, or a string such as `"250ms"`, `"10 s"`, `"1m"`, `"24h"` or `"30d"`. */
export type Duration = number | string;

const UNIT_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

/** A timer set to 2^31 ms or more fires at once, so what sets one stays under that: 24 days. */
export const MAX_TIMER_MS = 2_073_600_000;
/** The bound on what only a store has to time: 3,650 days. */
export const MAX_STORED_MS = 315_360_000_000;

/** Returns whole milliseconds, or throws an error that names the option. */
export function toMs(name: string, value: unknown, minMs = 1, maxMs = MAX_TIMER_MS): number {
  const parts = typeof value === "string" && /^(\d{1,15}(?:\.\d{1,15})?) ?(ms|[smhd])$/.exec(value);
  const ms = parts ? Number(parts[1]) * (UNIT_MS[parts[2] as string] as number) : value;
  if (typeof ms === "number" && ms >= minMs && ms <= maxMs) return Math.round(ms);
  return invalid(name, `a duration from ${minMs}ms to ${maxMs / 86_400_000}d, such as 250 or "5s"`, value);
}
