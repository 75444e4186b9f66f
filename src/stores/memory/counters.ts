import { BoundedMap } from "../../support/bounded-map.ts";
import { type Admission, type Check, type Counters, isPermit, type Ticket, type Verdict } from "../store.ts";
import { type Permits, read } from "./algorithms.ts";

export const DEFAULT_MAX_COUNTERS = 100_000;

/**
 * Counters in process: half of `memoryStore`, and what limits fall back on while Redis is away.
 * State dates itself, so nothing has to expire; past `maxCounters`, the least recently used are forgotten.
 */
export class MemoryCounters implements Counters {
  readonly home: unknown = this;
  readonly states: BoundedMap<unknown>;
  readonly now: () => number;

  constructor(now: () => number, maxCounters = DEFAULT_MAX_COUNTERS) {
    this.now = now;
    this.states = new BoundedMap(maxCounters);
  }

  /** Decides all checks together. Only those that `applies` picks can refuse or be charged. */
  decide({ checks, token, peek }: Ticket, verdict: Verdict, applies: (check: Check) => boolean): Admission {
    const at = this.now();
    const readings = checks.map((check) => {
      const reading = read(check, at, this.states.get(check.key));
      const waitMs = check.cost > check.burst ? Infinity : reading.waitMs;
      return { check, reading, waitMs: applies(check) ? waitMs : 0 };
    });
    const limited = readings.some(({ check, waitMs }) => waitMs > 0 && !check.dryRun);
    const decisions = readings.map(({ check, reading, waitMs }) => {
      let { remaining, resetMs } = reading;
      if (!limited && !peek && waitMs === 0 && check.cost > 0 && applies(check)) {
        const [state, chargedResetMs] = reading.charge(token);
        this.states.set(check.key, state);
        remaining -= check.cost;
        resetMs = chargedResetMs;
      }
      const { limit } = check;
      return {
        allowed: waitMs === 0,
        limit,
        remaining: Math.max(0, remaining),
        resetMs,
        retryAfterMs: waitMs,
      };
    });
    return { verdict: limited ? { kind: "limited" } : verdict, decisions, at };
  }

  async admit(ticket: Ticket): Promise<Admission> {
    return this.decide(ticket, { kind: "admitted", attempt: 1 }, () => true);
  }

  async refund(checks: readonly Check[], chargedAt: number | undefined): Promise<void> {
    for (const check of checks) {
      const state = this.states.get(check.key);
      if (state) this.states.set(check.key, read(check, this.now(), state).refund(chargedAt));
    }
  }

  async renew({ checks, token }: Ticket, extraMs: number): Promise<boolean> {
    for (const { key, windowMs } of checks.filter(isPermit)) {
      const permits = this.states.get(key) as Permits | undefined;
      if (permits?.has(token)) permits.set(token, this.now() + windowMs + extraMs);
    }
    return true;
  }

  async release({ checks, token }: Ticket): Promise<undefined> {
    for (const { key } of checks.filter(isPermit))
      (this.states.get(key) as Permits | undefined)?.delete(token);
  }
}
