import { randomUUID } from "node:crypto";
import { redisWork } from "../support/redis.ts";
import { figure, interleaved, medianOf, table } from "../support/report.ts";
import { queueOn, repeat, storeOn, timed } from "./support.ts";

const CALLS = 50;
const TERMS = {
  maxJobs: 1,
  takesSuspect: true,
  concurrency: 1000,
  leaseMs: 600_000,
  maxAttempts: 5,
  maxDead: 1,
};

export async function backlog(redis) {
  const store = storeOn(redis);
  const scope = { budget: { callsLeft: Infinity }, emit() {}, waitUntil() {} };
  const queues = new Map([100, 100_000].map((size) => [size, queueOn(redis, `backlog-${size}`)]));
  for (const [size, queue] of queues) await repeat(size, 500, (n) => queue.enqueue({ n }));

  async function cost(action) {
    const before = await redisWork(redis);
    const ms = await timed(() => repeat(CALLS, 1, action));
    const after = await redisWork(redis);
    return {
      ms: ms / CALLS,
      us: (after.scriptUs - before.scriptUs) / CALLS,
      billed: (after.billed - before.billed) / CALLS,
    };
  }

  const results = await interleaved("backlog", [...queues.values()], 7, async (queue) => ({
    enqueue: await cost((n) => queue.enqueue({ n })),
    claim: await cost(() => store.claim(queue.name, { ...TERMS, token: randomUUID() }, scope)),
  }));
  const rows = ["enqueue", "claim"].flatMap((operation) =>
    [...queues].map(([size, queue]) => {
      const runs = results.get(queue).map((run) => run[operation]);
      const [ms, us, billed] = ["ms", "us", "billed"].map((name) => medianOf(runs, name));
      return [operation, figure(size), figure(ms, 2), figure(us), figure(billed)];
    }),
  );
  const idle = await cost(() => store.claim("idle", { ...TERMS, token: randomUUID() }, scope));
  rows.push(["idle poll", "0", figure(idle.ms, 2), figure(idle.us), figure(idle.billed)]);
  table("One call, by backlog", ["Call", "Jobs waiting", "Round trip, ms", "In Redis, µs", "Commands"], rows);
}
