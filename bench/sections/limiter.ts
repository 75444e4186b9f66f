import { createLimiter } from "edgeward";
import { redisStore } from "edgeward/redis";
import { redisWork, withDelay } from "../support/redis.ts";
import { figure, interleaved, medianOf, progress, spread, table } from "../support/report.ts";

const CHECKS = 10_000;

function newLimiter({ url, token }, limit) {
  const store = redisStore({ url, token, prefix: crypto.randomUUID(), timeout: "10s" });
  const limiter = createLimiter({ store, policy: { limit, window: "1m" } });
  return async (id) => {
    if (!(await limiter.check(id)).allowed) throw new Error("a check was refused");
  };
}

const together = (count, action) => Promise.all(Array.from({ length: count }, (_, index) => action(index)));

async function timed(redis, action) {
  redis.resetCounts();
  const [{ scriptUs }, startedAt] = [await redisWork(redis), performance.now()];
  await action();
  const ms = performance.now() - startedAt;
  return { ms, calls: redis.counts.roundTrips, scriptUs: (await redisWork(redis)).scriptUs - scriptUs };
}

export async function batching({ redis, rounds }) {
  const check = newLimiter(redis, 1000);
  const [atOnce, oneByOne] = await withDelay(redis, 1, async () => {
    const [runs] = (
      await interleaved("Concurrent checks", [check], rounds, () =>
        timed(redis, () => together(CHECKS, check)),
      )
    ).values();
    progress("Checks one by one");
    const serial = await timed(redis, async () => {
      for (let id = 0; id < CHECKS; id++) await check(id);
    });
    return [{ ms: medianOf(runs, "ms"), calls: Math.max(...runs.map((run) => run.calls)) }, serial];
  });
  const row = (name, { ms, calls }) => [name, figure(calls), figure(ms), figure(oneByOne.ms / ms, 1)];
  table(
    `${figure(CHECKS)} limiter checks, with 1 ms added to each trip`,
    ["Sent", "HTTP calls", "ms", "Times sooner"],
    [row("One by one", oneByOne), row("Concurrently", atOnce)],
  );
}

export async function scale({ redis, rounds }) {
  const total = 100_000;
  const cases = [
    { limit: 1000, users: 100 },
    { limit: 1_000_000, users: 100 },
    { limit: 1000, users: 100_000 },
  ];
  const results = await interleaved("Cost at scale", cases, Math.min(rounds, 3), async ({ limit, users }) => {
    await redis.command("FLUSHALL");
    const check = newLimiter(redis, limit);
    return timed(redis, async () => {
      for (let start = 0; start < total; start += 1000)
        await together(1000, (index) => check((start + index) % users));
    });
  });
  table(
    `The cost of a check, over ${figure(total)} of them`,
    ["Limit", "Users", "In all, µs", "Spread", "In Redis, µs"],
    [...results].map(([{ limit, users }, runs]) => [
      figure(limit),
      figure(users),
      figure((medianOf(runs, "ms") * 1000) / total, 1),
      spread(runs.map((run) => run.ms)),
      figure(medianOf(runs, "scriptUs") / total, 1),
    ]),
  );
}
