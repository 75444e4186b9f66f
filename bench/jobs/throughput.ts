import { Queue, Worker } from "bullmq";
import { figure, interleaved, medianOf, table } from "../support/report.ts";
import { queueOn, repeat, timed } from "./support.ts";

const JOBS = 3000;
const WIDTH = 50;

async function edgeward(redis) {
  const queue = queueOn(redis, "rate", { handler: ({ n }) => n, concurrency: WIDTH });
  const enqueueMs = await timed(() => repeat(JOBS, WIDTH, (n) => queue.enqueue({ n })));
  const runMs = await timed(async () => {
    if ((await queue.drain()).done !== JOBS) throw new Error("the drain left jobs undone");
  });
  return { enqueueMs, runMs };
}

async function bullmq(redis) {
  const { hostname, port, password } = new URL(redis.redisUrl);
  const connection = { host: hostname, port: Number(port), password };
  const queue = new Queue("rate", { connection });
  const worker = new Worker("rate", async ({ data }) => data.n, {
    connection,
    concurrency: WIDTH,
    autorun: false,
  });
  try {
    await Promise.all([queue.waitUntilReady(), worker.waitUntilReady()]);
    const enqueueMs = await timed(() => repeat(JOBS, WIDTH, (n) => queue.add("job", { n })));
    let left = JOBS;
    const finished = (resolve, reject) => {
      setTimeout(reject, 60_000, new Error("BullMQ did not finish")).unref();
      worker.on("completed", () => --left === 0 && resolve());
      worker.run().catch(reject);
    };
    return { enqueueMs, runMs: await timed(() => new Promise(finished)) };
  } finally {
    await Promise.all([worker.close(), queue.close()]);
  }
}

export async function throughput(redis) {
  const cases = Object.entries({ "edgeward, over HTTP": edgeward, "BullMQ, over TCP": bullmq });
  const results = await interleaved("throughput", cases, 3, ([, measure]) => measure(redis));
  const rate = (runs, name) => figure((1000 * JOBS) / medianOf(runs, name));
  table(
    `${figure(JOBS)} empty jobs, ${WIDTH} at a time`,
    ["Queue", "Enqueued a second", "Run a second"],
    [...results].map(([[name], runs]) => [name, rate(runs, "enqueueMs"), rate(runs, "runMs")]),
  );
}
