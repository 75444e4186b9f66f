import { createLimiter, runOnce } from "edgeward";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { guarded, outcome } from "../support/app.ts";
import { newScope, useRedis } from "../support/stores.ts";
import { START, until } from "../support/time.ts";

const redis = useRedis();
const times = (count, action) => Promise.all(Array.from({ length: count }, (_, index) => action(index)));

async function warmLimiter(options = {}, policy = { limit: 1, window: "1h" }) {
  const store = redis.store(options);
  const limiter = createLimiter({ store, policy });
  await limiter.check("warm-up");
  await runOnce({ store, key: "warm-up" }, () => 0);
  redis.server.resetCounts();
  return { store, limiter };
}

describe("batching", () => {
  it("sends 1,000 concurrent checks in at most 10 calls, and answers each its own", async () => {
    const { limiter } = await warmLimiter({}, { limit: 20_000, window: "1h" });
    const decisions = await times(1000, (id) => limiter.check(id, { cost: id }));
    expect(decisions.every(({ remaining }, id) => remaining === 20_000 - id)).toBe(true);
    expect(redis.server.counts.commands).toBe(1000);
    expect(redis.server.counts.roundTrips).toBeLessThanOrEqual(10);
  });

  it("sends each call alone when it is off", async () => {
    const { limiter } = await warmLimiter({ batch: false });
    await times(20, (id) => limiter.check(id));
    expect(redis.server.counts.roundTrips).toBe(20);
  });

  it("sends the first dozen of a burst ahead, where the platform makes calls cheap", async () => {
    const { store } = await warmLimiter();
    const sizes = [];
    redis.server.inject({ kind: "hang", when: (commands) => !sizes.push(commands.length) });
    async function burst() {
      await store.reset("warm-up", newScope());
      // A turn later the link is idle again.
      await new Promise(setImmediate);
      sizes.length = 0;
      await times(50, (id) => store.reset(`k${id}`, newScope()));
      return sizes.toSorted();
    }
    expect(await burst()).toEqual([12, 38]);
    // A spy puts `fetch` back in the way.
    const spy = vi.spyOn(globalThis, "fetch");
    onTestFinished(() => spy.mockRestore());
    expect(await burst()).toEqual([50]);
  });

  it("bounds a pipeline's bytes", async () => {
    const { store } = await warmLimiter();
    const sizes = [];
    redis.server.inject({ kind: "hang", when: (commands) => !sizes.push(JSON.stringify(commands).length) });
    await times(12, (key) => runOnce({ store, key }, () => "x".repeat(200_000)));
    expect(Math.max(...sizes)).toBeGreaterThan(400_000);
    expect(Math.max(...sizes)).toBeLessThan(600_000);
  });

  it("resends the claim in a lost pipeline, and not the limit check", async () => {
    const { store, limiter } = await warmLimiter({}, { limit: 5, window: "1h" });
    redis.server.inject({ kind: "drop", times: 1, when: (commands) => commands.length === 2 });
    const claim = runOnce({ store, key: "k" }, () => "ran");
    await expect(limiter.check("u")).rejects.toMatchObject({ reason: "unreachable" });
    expect(await claim).toEqual({ value: "ran", replayed: false });
    expect((await limiter.peek("u")).remaining).toBe(4);
  });

  it("fails only the command that failed", async () => {
    const { store, limiter } = await warmLimiter();
    await redis.server.command("HSET", "a-hash", "a", "b");
    const claim = { key: "a-hash", fingerprint: "1.f", leaseMs: 1000, ttlMs: 1000, rerun: false };
    const [failed, decided] = await Promise.allSettled([
      store.settle("t", claim, 1, "", newScope()),
      limiter.check("u"),
    ]);
    expect(failed.reason).toMatchObject({
      reason: "rejected",
      message: expect.stringContaining("WRONGTYPE"),
    });
    expect(decided.value.allowed).toBe(true);
  });

  it("lets later calls pass any number of hung pipelines", async () => {
    const { store, limiter } = await warmLimiter();
    const arrived = [];
    const when = ([command]) => command[3].startsWith(`${store.prefix}:`) && arrived.push(command);
    redis.server.inject({ kind: "hang", times: 4, when });
    const hung = [];
    for (let id = 1; id <= 4; id++) {
      hung.push(limiter.check(id).catch(({ reason }) => reason));
      await until(() => arrived.length === id);
    }
    expect((await limiter.check("later")).allowed).toBe(true);
    redis.server.heal();
    expect(await Promise.all(hung)).toEqual(Array(4).fill("unreachable"));
  });

  it("loads a script once for a whole pipeline", async () => {
    const { limiter } = await warmLimiter();
    await redis.server.command("SCRIPT", "FLUSH");
    const names = [];
    redis.server.inject({
      kind: "hang",
      when: (commands) => !names.push(commands.map(([name]) => name).join()),
    });
    expect((await times(3, (id) => limiter.check(id))).map(({ allowed }) => allowed)).toEqual([
      true,
      true,
      true,
    ]);
    expect(names).toEqual(["EVALSHA,EVALSHA,EVALSHA", "EVAL,EVALSHA,EVALSHA"]);
  });
});

describe("the cache of refusals", () => {
  async function refused(policy = { name: "plan", limit: 2, window: "1h" }) {
    const clock = { now: START };
    const { store, limiter } = await warmLimiter({ now: () => clock.now }, policy);
    await limiter.check("u");
    await limiter.check("u", { cost: 2 });
    redis.server.resetCounts();
    return {
      store,
      limiter,
      clock,
      again: () => limiter.check("u", { cost: 2 }),
      trips: () => redis.server.counts.roundTrips,
    };
  }

  it("answers for one second with no round trip, and with the wait that is left", async () => {
    const { again, clock, trips } = await refused();
    clock.now += 999;
    expect(await again()).toEqual({
      allowed: false,
      limit: 2,
      remaining: 1,
      resetMs: 3_599_001,
      retryAfterMs: 3_599_001,
    });
    expect(trips()).toBe(0);
    clock.now += 1;
    await again();
    expect(trips()).toBe(1);
  });

  it("never outlasts the true wait", async () => {
    const { again, clock } = await refused({ limit: 2, window: 300 });
    clock.now += 300;
    expect((await again()).allowed).toBe(true);
  });

  it("respects a smaller cost and a raised limit", async () => {
    const { store, limiter } = await refused();
    expect((await limiter.check("u")).allowed).toBe(true);
    const upgraded = createLimiter({ store, policy: { name: "plan", limit: 9, window: "1h" } });
    expect((await upgraded.check("u", { cost: 2 })).allowed).toBe(true);
  });

  it.each(["refund", "reset"])("is cleared by a local %s", async (operation) => {
    const { limiter, again } = await refused();
    await limiter[operation]("u");
    expect((await again()).allowed).toBe(true);
  });

  it("does not keep a refusal that was on its way during a reset", async () => {
    const { limiter, again, clock } = await refused();
    clock.now += 1000;
    await Promise.all([again(), limiter.reset("u")]);
    expect((await again()).allowed).toBe(true);
  });

  it("skips requests with a key, and concurrency limits", async () => {
    const options = { store: redis.store({ now: () => START }), idempotency: true };
    const api = guarded({ ...options, rateLimit: { limit: 1, window: "1h" } });
    await api.post();
    expect([await outcome(api.get()), await outcome(api.post())]).toEqual([
      "429 rate-limited",
      "201 replayed",
    ]);
    const single = guarded({ ...options, rateLimit: { concurrency: 1 } }, async (c, run) =>
      c.text(run === 1 ? await outcome(single.get()) : ""),
    );
    expect(await (await single.get()).text()).toBe("429 rate-limited");
    expect(await outcome(single.get())).toBe("200");
  });
});
