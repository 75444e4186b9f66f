/** The limit algorithms in process. They mirror redis/counters.lua.ts, and a property test holds them to it. */
import type { Algorithm, Check } from "../store.ts";

/** A counter as one check sees it. Reading changes nothing: `charge` and `refund` give a new state. */
export interface Reading<State = unknown> {
  remaining: number;
  resetMs: number;
  /** Until the cost fits, if it ever can. 0 or less when it fits now. */
  waitMs: number;
  charge(token: string): [state: State, resetMs: number];
  refund(chargedAt: number | undefined): State;
}

/** Hits that expire together, a window after the latest of them. */
type Slot = readonly [at: number, count: number];

function sliding({ limit, windowMs, cost }: Check, now: number, stored: readonly Slot[] = []): Reading {
  const slots = stored.filter(([at]) => at + windowMs > now);
  const slotOf = (at: number): number => Math.floor(at / Math.ceil(windowMs / 60));
  const used = slots.reduce((sum, [, count]) => sum + count, 0);
  const newest = slots.at(-1);
  let excess = used + cost - limit;
  let waitMs = 0;
  for (const [at, count] of slots) {
    if (excess <= 0) break;
    excess -= count;
    waitMs = at + windowMs - now;
  }
  return {
    remaining: limit - used,
    resetMs: newest ? newest[0] + windowMs - now : 0,
    waitMs,
    charge() {
      const at = Math.max(now, newest?.[0] ?? 0);
      const merged = newest && slotOf(newest[0]) === slotOf(at) ? (slots.pop() as Slot)[1] : 0;
      return [[...slots, [at, merged + cost]], at + windowMs - now];
    },
    refund(chargedAt = Infinity) {
      let owed = cost;
      const kept: Slot[] = [];
      for (const [at, count] of slots.reverse()) {
        const taken = slotOf(at) > slotOf(chargedAt) ? 0 : Math.min(owed, count);
        owed -= taken;
        if (count > taken) kept.unshift([at, count - taken]);
      }
      return kept;
    },
  };
}

/**
 * GCRA, kept as a debt in units of 1/window of a request so that the arithmetic stays in whole numbers.
 * The debt drains at the limit that was in force when it was last charged.
 */
function bucket(
  { limit, windowMs, burst, cost }: Check,
  now: number,
  [storedAt, storedDebt, rate] = [0, 0, limit],
): Reading {
  const at = Math.max(now, storedAt);
  const debt = Math.max(0, storedDebt - (at - storedAt) * rate);
  const price = cost * windowMs;
  const drainMs = (amount: number, perMs: number): number =>
    amount > 0 ? at - now + Math.ceil(amount / perMs) : 0;
  return {
    remaining: burst - Math.ceil(debt / windowMs),
    resetMs: drainMs(debt, rate),
    waitMs: drainMs(debt + price - burst * windowMs, rate),
    charge: () => [[at, debt + price, limit], drainMs(debt + price, limit)],
    refund(chargedAt = at) {
      const undrained = Math.max(0, price - Math.max(0, at - chargedAt) * rate);
      return [at, Math.max(0, debt - undrained), rate];
    },
  };
}

function fixed({ limit, windowMs, cost }: Check, now: number, [storedStart, count] = [0, 0]): Reading {
  const start = Math.max(now - (now % windowMs), storedStart);
  const used = start === storedStart ? count : 0;
  const endsInMs = start + windowMs - now;
  return {
    remaining: limit - used,
    resetMs: used > 0 ? endsInMs : 0,
    waitMs: used + cost > limit ? endsInMs : 0,
    charge: () => [[start, used + cost], endsInMs],
    refund: (chargedAt = start) => [start, chargedAt < start ? used : Math.max(0, used - cost)],
  };
}

/** Nobody knows when a request in flight will end, so a concurrency limit suggests this wait. */
export const PERMIT_HINT_MS = 1000;

/** When each token's permit lapses. */
export type Permits = Map<string, number>;

function concurrency({ limit, windowMs, cost }: Check, now: number, permits: Permits = new Map()): Reading {
  const lapsed: string[] = [];
  for (const [token, endsAt] of permits) if (endsAt <= now) lapsed.push(token);
  const used = permits.size - lapsed.length;
  return {
    remaining: limit - used,
    resetMs: used > 0 ? PERMIT_HINT_MS : 0,
    waitMs: used + cost > limit ? PERMIT_HINT_MS : 0,
    charge(token) {
      // Only now, since until its place is taken a late renewal may still keep a permit.
      for (const other of lapsed) permits.delete(other);
      return [permits.set(token, now + windowMs), PERMIT_HINT_MS];
    },
    refund: () => permits,
  };
}

const algorithms: Record<Algorithm, (check: Check, now: number, state: never) => Reading> = {
  sliding,
  bucket,
  fixed,
  concurrency,
};

export function read(check: Check, now: number, state: unknown): Reading {
  return algorithms[check.algorithm](check, now, state as never);
}
