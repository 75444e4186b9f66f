/** A healthy Redis behind a link that is faster than the 128 KiB a second which docs/operations.md allows for. */
import { setTimeout as sleep } from "node:timers/promises";
import { runOnce } from "edgeward";
import { createQueue, FatalJobError } from "edgeward/jobs";
import { describe, expect, it } from "vitest";
import { jobStoreOn } from "../jobs/support.ts";
import { guarded, outcome } from "../support/app.ts";
import { useRedis } from "../support/stores.ts";
import { until } from "../support/until.ts";

const times = (count, action) => Promise.all(Array.from({ length: count }, (_, index) => action(index)));
const tally = (list) => list.reduce((all, item) => Object.assign(all, { [item]: (all[item] ?? 0) + 1 }), {});

/** Each case has a Redis of its own, since the retries of one would take the link of the next. */
function onOwnRedis(name, body) {
  describe("on a slow link", () => {
    const redis = useRedis();
    const slowTo = (bytesPerSecond) => {
      redis.server.resetCounts();
      return redis.server.inject({ kind: "bandwidth", bytesPerSecond });
    };
    it(name, () => body(redis, slowTo));
  });
}

/** The handler answers with `x-size` characters. Deadlines are the default ones. */
async function shop(redis, options = {}) {
  const store = redis.store({ timeout: undefined });
  const handler = (c) => c.text("a".repeat(Number(c.req.header("x-size") ?? 1)), 201);
  const api = guarded({ store, idempotency: true, ...options }, handler);
  const order = (user, key, size) => outcome(api.post({ user, key, headers: { "x-size": size } }));
  for (let send = 0; send < 2; send++) await order("warm-up", "k", 20_000);
  return { api, order, store };
}

async function countSaved({ server }, store, leastBytes) {
  const keys = await server.command("KEYS", `${store.prefix}:*`);
  const sizes = await Promise.all(keys.map((key) => server.command("STRLEN", key)));
  return sizes.filter((size) => size >= leastBytes).length;
}

const LARGE_JOB = "a".repeat(60_000);

onOwnRedis("a worker runs five jobs of 60 kB over 200 kB/s", async (redis, slowTo) => {
  const errors = [];
  let runs = 0;
  const queue = createQueue({
    store: jobStoreOn(redis.server, { timeout: undefined }),
    name: "q",
    handler: () => ++runs,
    onEvent: (event) => event.type === "store-error" && errors.push(event.reason),
  });
  await queue.drain();
  for (let job = 0; job < 5; job++) await queue.enqueue(LARGE_JOB);
  slowTo(200_000);
  const worker = queue.work();
  await until(() => runs === 5 || errors.length > 0);
  const seen = { runs, errors: tally(errors) };
  redis.server.heal();
  await worker.stop();
  expect(seen).toEqual({ runs: 5, errors: {} });
});

onOwnRedis("dead() lists five jobs of 60 kB over 200 kB/s", async (redis, slowTo) => {
  const store = jobStoreOn(redis.server, { timeout: undefined });
  const queue = createQueue({
    store,
    name: "q",
    handler: () => Promise.reject(new FatalJobError("no")),
    onEvent() {},
  });
  for (let job = 0; job < 5; job++) await queue.enqueue(LARGE_JOB);
  await queue.drain();
  await queue.dead();
  slowTo(200_000);
  expect(await queue.dead()).toHaveLength(5);
});

onOwnRedis("runOnce sends 1 MB of Japanese once over 200 kB/s", async (redis, slowTo) => {
  const { store } = await shop(redis);
  slowTo(200_000);
  await runOnce({ store, key: "k", onEvent() {} }, () => "注".repeat(333_333));
  await until(() => countSaved(redis, store, 999_000));
  expect(redis.server.traffic.bytesReceived).toBeLessThan(1_300_000);
});

onOwnRedis(
  "one user's replays of 1 MiB over 1 MB/s leave another's replay of 40 kB alone",
  async (redis, slowTo) => {
    const { order } = await shop(redis);
    await order("mallory", "k", 1_024_000);
    await order("bob", "k", 40_000);
    slowTo(1_000_000);
    const flood = times(4, () => order("mallory", "k", 1_024_000));
    await sleep(300);
    const bob = await order("bob", "k", 40_000);
    await flood;
    expect(bob).toBe("201 replayed");
  },
);

onOwnRedis("60 users each replay 15 kB at once over 500 kB/s", async (redis, slowTo) => {
  const { order } = await shop(redis);
  await times(60, (id) => order(`u${id}`, "k", 15_000));
  slowTo(500_000);
  const answers = await times(60, (id) => order(`u${id}`, "k", 15_000));
  expect(tally(answers)).toEqual({ "201 replayed": 60 });
});

onOwnRedis("one user's 500 replays of 30 kB over 2 MB/s give others no 503", async (redis, slowTo) => {
  const { order } = await shop(redis);
  await order("mallory", "k", 30_000);
  slowTo(2_000_000);
  const flood = times(500, () => order("mallory", "k", 30_000));
  const others = await times(60, (id) => sleep(id * 20).then(() => order(`u${id}`, "k", 1)));
  await flood;
  expect(tally(others)).toEqual({ 201: 60 });
});

onOwnRedis("500 results of 30 kB cross 2 MB/s about once each", async (redis, slowTo) => {
  const { order, store } = await shop(redis);
  slowTo(2_000_000);
  await times(500, (id) => order(`u${id}`, "k", 30_000));
  await until(async () => (await countSaved(redis, store, 30_000)) === 500);
  const { bytesReceived } = redis.server.traffic;
  const elsewhere = guarded({ store: redis.store({ prefix: store.prefix }), idempotency: true });
  redis.server.heal();
  const retries = tally(await times(20, (id) => outcome(elsewhere.post({ user: `u${id * 25}`, key: "k" }))));
  expect(retries).toEqual({ "201 replayed": 20 });
  expect(bytesReceived).toBeLessThan(1.3 * 500 * 30_000);
});
