/** What a refusal says and does, on random histories with blocks, periods, limits of 0 and overdrafts. */
import { createLimiter, memoryStore } from "edgeward";
import fc from "fast-check";
import { describe, expect, it, vi } from "vitest";
import { newScope, useRedis } from "../support/stores.ts";
import { START } from "../support/time.ts";

// Each random step calls the store several times, which is slow on a busy machine.
vi.setConfig({ testTimeout: 120_000 });

const WINDOW_MS = 1000;
const PERIOD_MS = 2500;
const redis = useRedis();

const policies = fc.record({
  algorithm: fc.constantFrom("sliding", "bucket", "fixed", "period"),
  limit: fc.constantFrom(1, 2, 3, 4, 5, 6, 0),
  blockFor: fc.constantFrom(undefined, 1, 400, 1700, 6000),
});
const histories = fc.array(
  fc.record({
    action: fc.constantFrom("check", "check", "check", "check", "check", "overdraw", "block"),
    gapMs: fc.constantFrom(0, 0, 0, 1, 17, 100, 330, 999, 1000, 2500),
    cost: fc.integer({ min: 1, max: 4 }),
  }),
  { minLength: 8, maxLength: 20 },
);

/** One caller under one policy, on a clock that the test moves. */
function setUp(makeStore, { algorithm, ...options }) {
  const clock = { now: START };
  const store = makeStore(() => clock.now);
  function period() {
    const start = clock.now - ((clock.now - START) % PERIOD_MS);
    return { start, end: start + PERIOD_MS };
  }
  const policy = {
    name: "quota",
    ...options,
    ...(algorithm === "period" ? { period } : { algorithm, window: WINDOW_MS }),
  };
  let latestCheck: object;
  function admit(ticket, scope) {
    [latestCheck] = ticket.checks;
    // A token keeps the answer from coming out of the cache of refusals.
    return store.admit({ ...ticket, token: "uncached" }, scope);
  }
  const limiter = createLimiter({ store: { ...store, admit }, policy });

  async function peekAhead(aheadMs, cost) {
    clock.now += aheadMs;
    const decision = await limiter.peek("u", { cost });
    clock.now -= aheadMs;
    return decision;
  }

  /** What the counter alone says, whatever block stands. */
  async function count() {
    await limiter.peek("u");
    const checks = [{ ...latestCheck, blockKey: undefined, limit: 1000, burst: 1000 }];
    return (await store.admit({ token: "", checks, peek: true }, newScope())).decisions;
  }

  /** Resolves to the decision, if the step is a check. */
  async function take({ action, cost }) {
    if (action === "check") return limiter.check("u", { cost });
    if (action === "block") return limiter.block("u", cost * 300);
    await limiter.peek("u", { cost: cost * 3 });
    await store.amend({ kind: "charge", check: latestCheck, token: crypto.randomUUID() }, newScope());
  }
  return { clock, take, peekAhead, count };
}

describe.each([
  ["memory", (now) => memoryStore({ now }), 300],
  ["Redis", (now) => redis.store({ now }), 12],
])("%s", (_name, makeStore, usualRuns) => {
  const numRuns = Number(process.env.EDGEWARD_HISTORIES ?? usualRuns);

  /** `playStep` returns true if it has tested a refusal. */
  async function holds(playStep) {
    let refusals = 0;
    const property = fc.asyncProperty(policies, histories, async (policy, steps) => {
      const caller = setUp(makeStore, policy);
      for (const step of steps) {
        caller.clock.now += step.gapMs;
        if (await playStep(caller, step, policy)) refusals++;
      }
    });
    await fc.assert(property, { seed: 20261225, numRuns });
    expect(refusals).toBeGreaterThan(numRuns);
  }

  it("a retry at retryAfterMs is admitted, and one a millisecond sooner is not", () =>
    holds(async ({ take, peekAhead }, step, { limit }) => {
      const { allowed = true, retryAfterMs } = (await take(step)) ?? {};
      if (step.action === "check") expect(retryAfterMs === Infinity).toBe(step.cost > limit);
      if (allowed || retryAfterMs === Infinity) return false;
      expect((await peekAhead(retryAfterMs - 1, step.cost)).allowed).toBe(false);
      expect((await peekAhead(retryAfterMs, step.cost)).allowed).toBe(true);
      return true;
    }));

  it("a refusal changes nothing but a block, which it starts only if none stands", () => {
    const blockEnds = new WeakMap();
    return holds(async (caller, step, { blockFor }) => {
      const { clock, take, peekAhead, count } = caller;
      const blockMs = Math.max(0, (blockEnds.get(caller) ?? 0) - clock.now);
      if (step.action !== "check") {
        if (step.action === "block") blockEnds.set(caller, clock.now + Math.max(blockMs, step.cost * 300));
        return take(step);
      }
      const [countBefore, asked, cheapest] = [
        await count(),
        await peekAhead(0, step.cost),
        await peekAhead(0, 1),
      ];
      const decision = await take(step);
      expect(decision.allowed).toBe(asked.allowed);
      expect(asked.retryAfterMs).toBeGreaterThanOrEqual(blockMs);
      if (decision.allowed) return false;

      expect(await count()).toEqual(countBefore);
      if (!blockFor || blockMs > 0 || asked.retryAfterMs === Infinity) {
        expect(await peekAhead(0, 1)).toEqual(cheapest);
      } else {
        const startedMs = Math.max(blockFor, asked.retryAfterMs);
        blockEnds.set(caller, clock.now + startedMs);
        expect([decision.retryAfterMs, (await peekAhead(0, 1)).retryAfterMs]).toEqual([startedMs, startedMs]);
      }
      return true;
    });
  });
});
