import { worker } from "edgeward/cloudflare";
import { serve as serveOnDeno } from "edgeward/deno";
import { createQueue, memoryJobStore } from "edgeward/jobs";
import { serve as serveOnNode } from "edgeward/node";
import { expect, test, vi } from "vitest";
import { driveQueue } from "../../adapters/deno/drains.ts";
import { useRedis } from "../support/stores.ts";
import { advance, gate, tracked, useFakeTime } from "../support/time.ts";
import { jobStoreOn } from "./support.ts";

const redis = useRedis();
useFakeTime();

const onRedis = () => tracked(jobStoreOn(redis.server, { batch: false, now: () => Date.now() }));

async function request(handlers, path) {
  const kept = [];
  await handlers.fetch(new Request(`http://localhost${path}`), {}, { waitUntil: (work) => kept.push(work) });
  await Promise.all(kept);
  return kept.length;
}

test("a Worker drains after a request that enqueued, within its subrequests, and after no other", async () => {
  const handler = vi.fn();
  const queue = createQueue({ store: onRedis(), name: "q", handler });
  for (let job = 0; job < 20; job++) await queue.enqueue(job);
  const app = async ({ url }) => Response.json(url.endsWith("/add") && (await queue.enqueue(1)));
  expect(await request(worker(app, { queues: [queue], afterEnqueue: false }), "/add")).toBe(0);
  const handlers = worker(app, { queues: [queue] });
  expect(await request(handlers, "/read")).toBe(0);
  redis.server.resetCounts();
  expect(await request(handlers, "/add")).toBe(1);
  expect(redis.server.counts.roundTrips).toBeLessThanOrEqual(1 + 20);
  expect(handler).toHaveBeenCalled();
  expect((await queue.counts()).running).toBe(0);
});

test.for([30, 100])(
  "long jobs keep their leases on %i subrequests, shared by the queues",
  async (maxCalls) => {
    const [store, { pass, open }] = [onRedis(), gate()];
    const handler = vi.fn(pass);
    const queues = ["a", "b"].map((name) =>
      createQueue({ store, name, handler, lease: 900, concurrency: 10 }),
    );
    for (const queue of queues) await Promise.all(Array.from({ length: 10 }, () => queue.enqueue(1)));
    redis.server.resetCounts();
    const running = worker(() => new Response(), { queues, scheduled: { maxCalls } }).scheduled({}, {});
    await advance(9000, 300);
    open();
    await running;
    expect(redis.server.counts.roundTrips).toBeLessThanOrEqual(maxCalls);
    expect(handler.mock.calls.length).toBeGreaterThanOrEqual(3);
    for (const [, { signal }] of handler.mock.calls) expect(signal.aborted).toBe(false);
    for (const queue of queues) expect((await queue.counts()).running).toBe(0);
  },
);

test.for(["Deno.cron", "a timer"])("on Deno, %s finds the jobs of other instances", async (means) => {
  const [store, handler, cron] = [memoryJobStore(), vi.fn(), vi.fn()];
  const queue = createQueue({ store, name: "q", handler });
  const stop = driveQueue(queue, means === "a timer" ? undefined : cron);
  await queue.enqueue(1, { delay: 500 });
  await advance(500);
  expect(handler).toHaveBeenCalledTimes(1);
  await createQueue({ store, name: "q" }).enqueue(2);
  await (means === "a timer" ? advance(60_000, 60_000) : cron.mock.calls[0][3]());
  expect(handler).toHaveBeenCalledTimes(2);
  await stop();
  const drain = vi.spyOn(queue, "drain");
  await queue.enqueue(3);
  await advance(60_000, 60_000);
  expect(drain).not.toHaveBeenCalled();
});

test("a Worker binds a queue that only enqueues, and runs the others", async () => {
  const handler = vi.fn();
  const producer = createQueue({ store: () => memoryJobStore(), name: "p" });
  const consumer = createQueue({ store: memoryJobStore(), name: "q", handler });
  const handlers = worker(async () => Response.json(await producer.enqueue(1)), {
    queues: [producer, consumer],
  });
  expect(await request(handlers, "/add")).toBe(0);
  await consumer.enqueue(1);
  await handlers.scheduled({}, {});
  expect(handler).toHaveBeenCalledOnce();
});

test("on Deno, the request that enqueued is answered before its job starts", async () => {
  const handler = vi.fn();
  const queue = createQueue({ store: memoryJobStore(), name: "q", handler });
  const stop = driveQueue(queue, undefined);
  const runsAtNextTurn = new Promise((resolve) => setImmediate(() => resolve(handler.mock.calls.length)));
  await queue.enqueue(1);
  expect(await runsAtNextTurn).toBe(0);
  await advance(0);
  expect(handler).toHaveBeenCalledOnce();
  await stop();
});

test.each([
  ["Node", serveOnNode],
  ["Deno", serveOnDeno],
])("on %s, a queue with no handler is refused before anything starts", async (_name, serve) => {
  const queues = [createQueue({ store: memoryJobStore(), name: "producer" })];
  await expect(serve(() => new Response(), { port: 0, queues })).rejects.toThrow(
    'each of queues must be a queue with a handler, got "producer"',
  );
});
