/** Bounds at full size, which takes longer than `npm test` should. */
import { createLimiter, memoryStore, runOnce } from "edgeward";
import { expect, it } from "vitest";
import { redisWork } from "../../bench/support/redis.ts";
import { withRefusalCache } from "../../src/stores/resilience/refusal-cache.ts";
import { BoundedMap } from "../../src/support/bounded-map.ts";
import { guarded } from "../support/app.ts";
import { useRedis } from "../support/stores.ts";

const USERS = 200_000;
const policy = { limit: 1, window: "1h" };
const redis = useRedis({ engine: "redis-server" });

async function forEachUser(count, action) {
  for (let start = 0; start < count; start += 2000) {
    await Promise.all(Array.from({ length: 2000 }, (_, index) => action(start + index)));
  }
}

/** The largest size that any bounded map reaches while `action` runs. */
async function peakSize(action) {
  const { set } = BoundedMap.prototype;
  let peak = 0;
  BoundedMap.prototype.set = function (key, value) {
    set.call(this, key, value);
    peak = Math.max(peak, this.size);
  };
  await action().finally(() => {
    BoundedMap.prototype.set = set;
  });
  return peak;
}

it("keeps the memory store within its bounds", async () => {
  const store = memoryStore({ maxRecords: 1000 });
  const limiter = createLimiter({ store, policy });
  expect(await peakSize(() => forEachUser(USERS, limiter.check))).toBe(100_000);
  await forEachUser(2000, (key) =>
    runOnce({ store, key }, () => 1).catch(({ reason }) => expect(reason).toBe("full")),
  );
  expect(store.size().records).toBe(1000);
});

it("keeps the local fallback within its bound", async () => {
  redis.server.inject({ kind: "fail" });
  const limiter = createLimiter({ store: redis.store(), policy, onStoreError: "local", onEvent() {} });
  expect(await peakSize(() => forEachUser(USERS, limiter.check))).toBe(100_000);
});

it("keeps the caches of refusals and of digests within their bounds", async () => {
  const limiter = createLimiter({ store: withRefusalCache(memoryStore({ maxCounters: 2 })), policy });
  expect(await peakSize(() => forEachUser(USERS, (id) => limiter.check(id, { cost: 2 })))).toBe(10_000);
});

it("leaves no Redis key without a TTL", async () => {
  const store = redis.store();
  await forEachUser(USERS, createLimiter({ store, policy }).check);
  const keys = await redis.server.command("KEYS", `${store.prefix}:*`);
  expect(keys).toHaveLength(USERS);
  const lasting = `local count = 0
    for _, key in ipairs(KEYS) do if redis.call("PTTL", key) < 0 then count = count + 1 end end
    return count`;
  for (let start = 0; start < USERS; start += 2000) {
    expect(await redis.server.command("EVAL", lasting, 2000, ...keys.slice(start, start + 2000))).toBe(0);
  }
});

it("sends 10,000 concurrent checks in at most 100 HTTP calls", async () => {
  const limiter = createLimiter({ store: redis.store(), policy });
  redis.server.resetCounts();
  const decisions = await Promise.all(Array.from({ length: 10_000 }, (_, id) => limiter.check(id)));
  expect(decisions.every(({ allowed }) => allowed)).toBe(true);
  expect(redis.server.counts.roundTrips).toBeLessThanOrEqual(100);
});

it("is billed at most 4 commands for a GET or a replay, and 8 for a first POST", async () => {
  const api = guarded({
    store: redis.store(),
    timeout: "1m",
    rateLimit: { limit: 9, window: "1h" },
    idempotency: true,
  });
  await api.post({ user: "warm-up" });
  const billed = [];
  for (const send of [api.get, api.post, api.post]) {
    const before = await redisWork(redis.server);
    await send();
    billed.push((await redisWork(redis.server)).billed - before.billed);
  }
  expect(billed).toEqual([4, 8, 3]);
});
