import { memoryStore, runOnce, StoreError } from "edgeward";
import { createQueue, FatalJobError, memoryJobStore } from "edgeward/jobs";
import { expect, test, vi } from "vitest";
import { advance, gate, idle, skip, useFakeTime } from "../support/time.ts";
import { onBothJobStores } from "./support.ts";

useFakeTime();

const queueOf = (options) => createQueue({ store: memoryJobStore(), name: "q", onEvent() {}, ...options });
const down = () => Promise.reject(new StoreError("unreachable", "down"));
const aborted = (signal) => new Promise((resolve) => signal.addEventListener("abort", resolve));

test("a worker that cannot reach the store gives its job up when the lease ends", async () => {
  const signals = [];
  const handler = (_, { signal }) => signals.push(signal) && aborted(signal);
  const queue = queueOf({ store: { ...memoryJobStore(), renew: down }, handler, lease: 900 });
  await queue.enqueue(1);
  const draining = queue.drain();
  await advance(899);
  expect(signals[0].aborted).toBe(false);
  await advance(1);
  expect(await draining).toMatchObject({ retried: 1 });
});

test("a claim whose replies were all lost is asked for again, and costs no attempt", async () => {
  const store = memoryJobStore();
  const claim = vi.fn(store.claim).mockImplementationOnce((...args) => store.claim(...args).then(down));
  const queue = queueOf({ store: { ...store, claim }, handler() {} });
  const { id } = await queue.enqueue(1);
  const worker = queue.work();
  await advance(50);
  await worker.stop();
  expect(await queue.status(id)).toMatchObject({ state: "done", attempts: 1 });
});

test("a save that fails is retried, and the job does not run again", async () => {
  const store = memoryJobStore();
  const settle = vi.fn(store.settle).mockImplementationOnce(down).mockImplementationOnce(down);
  const queue = queueOf({ store: { ...store, settle }, handler() {}, lease: 90 });
  await queue.enqueue(1);
  const draining = queue.drain();
  await advance(300, 30);
  expect(await draining).toMatchObject({ done: 1, lost: 0 });
});

test.for([
  ["returns once it is aborted", (_, { signal }) => aborted(signal)],
  ["never ends", () => new Promise(() => {})],
])("a handler that overruns and %s has failed", async ([, handler]) => {
  const queue = queueOf({ handler, timeout: 500, maxAttempts: 1 });
  const { id } = await queue.enqueue(1);
  const draining = queue.drain();
  await advance(1000);
  await draining;
  expect(await queue.status(id)).toMatchObject({ state: "dead", error: expect.stringContaining("500 ms") });
  expect(vi.getTimerCount()).toBe(0);
});

test.for([
  ["a FatalJobError", () => Promise.reject(new FatalJobError("no"))],
  ["an error marked fatal", () => Promise.reject(Object.assign(new Error("no"), { fatal: true }))],
  ["a result that is too large", () => "x".repeat(65_536)],
  ["a result that is not JSON", () => 1n],
])("%s is not retried", async ([, handler]) => {
  const queue = queueOf({ handler });
  await queue.enqueue(1);
  expect(await queue.drain()).toMatchObject({ dead: 1, retried: 0 });
});

test("a message delivered three times to a runOnce consumer has one effect", async () => {
  const [store, effect] = [memoryStore(), vi.fn(() => "sent")];
  const handler = async (_, { id, attempt }) => {
    const { value } = await runOnce({ store, key: id, onError: "release", onAbandoned: "rerun" }, effect);
    if (attempt < 3) throw new Error("failed after the effect");
    return value;
  };
  const queue = queueOf({ handler, backoff: () => 0 });
  const { id } = await queue.enqueue(1);
  await queue.drain();
  expect(await queue.status(id)).toMatchObject({ attempts: 3, result: "sent" });
  expect(effect).toHaveBeenCalledOnce();
});

test("a drain that is busy with a long job starts one that falls due meanwhile", async () => {
  const { pass, open } = gate();
  const queue = queueOf({ handler: (isLong) => isLong && pass() });
  await queue.enqueue(true);
  const { id } = await queue.enqueue(false, { delay: 500 });
  const draining = queue.drain();
  await advance(500);
  expect((await queue.status(id)).state).toBe("done");
  open();
  await draining;
});

test("an idle worker polls ever less often, and wakes for a job of its own process", async () => {
  const store = memoryJobStore();
  const [claim, handler] = [vi.fn(store.claim), vi.fn()];
  const queue = queueOf({ store: { ...store, claim }, handler });
  const worker = queue.work();
  await advance(20_000, 20_000);
  claim.mockClear();
  await advance(60_000, 60_000);
  expect(claim.mock.calls.length).toBeGreaterThanOrEqual(12);
  expect(claim.mock.calls.length).toBeLessThanOrEqual(25);
  await queue.enqueue(1);
  await idle();
  expect(handler).toHaveBeenCalledOnce();
  await worker.stop();
  expect(vi.getTimerCount()).toBe(0);
});

test("a worker lets the event loop turn before a job, and between jobs, even on a store in memory", async () => {
  let runs = 0;
  const queue = queueOf({ handler: () => ++runs < 1000 && queue.enqueue(1) });
  const worker = queue.work();
  await idle();
  const runsAtNextTurn = new Promise((resolve) => setImmediate(() => resolve(runs)));
  await queue.enqueue(1);
  expect(await runsAtNextTurn).toBe(0);
  await idle();
  await worker.stop();
  expect(runs).toBeGreaterThan(0);
  expect(runs).toBeLessThan(10);
});

test.for([
  [{ base: "10m", jitter: "none" }, [600_000, 600_000, 600_000]],
  [{ jitter: "decorrelated", random: () => 1 }, [3000, 3000, 6000]],
])("a backoff of %o waits %o", async ([backoff, waits]) => {
  const queue = queueOf({ handler: () => Promise.reject(new Error("no")), backoff });
  await queue.enqueue(1);
  for (const nextInMs of waits) {
    expect(await queue.drain()).toMatchObject({ retried: 1, nextInMs });
    skip(nextInMs);
  }
});

test("an id deduplicates within one user, and a payload may have 64 KiB", async () => {
  const queue = queueOf({});
  const add = async (user) => (await queue.enqueue("é".repeat(32_767), { id: 7, user })).id;
  expect(new Set([await add(1), await add("1"), await add(2), await add(null)]).size).toBe(3);
  await expect(queue.enqueue("é".repeat(32_768))).rejects.toMatchObject({ code: "payload-too-large" });
  await expect(queue.enqueue(() => {})).rejects.toMatchObject({ code: "not-json" });
});

test("bad options name themselves, and a queue says what it lacks", async () => {
  for (const [name, value] of Object.entries({
    name: "a b",
    concurrency: 0,
    lease: "soon",
    store: {},
    retries: 1,
  }))
    expect(() => queueOf({ [name]: value })).toThrow(name);
  expect(() => queueOf({}).work()).toThrow("handler");
  await expect(queueOf({ store: memoryJobStore }).counts()).rejects.toMatchObject({ code: "queue-unbound" });
  expect(vi.getTimerCount()).toBe(0);
});

// Last, since the HTTP client sets timers of its own, which the tests above would count.
onBothJobStores((newStore) => {
  test("a job shows its progress, and then its result", async () => {
    const { pass, reached, open } = gate();
    const handler = async (payload, { progress }) => {
      await progress(1);
      progress(2);
      await pass();
      return { twice: payload * 2 };
    };
    const queue = queueOf({ store: newStore(), handler });
    const { id } = await queue.enqueue(21);
    const draining = queue.drain();
    await reached;
    expect(await queue.status(id)).toEqual({ state: "running", attempts: 1, progress: 1 });
    await advance(250);
    expect((await queue.status(id)).progress).toBe(2);
    open();
    expect(await draining).toMatchObject({ done: 1, nextInMs: Infinity });
    expect(await queue.status(id)).toEqual({
      state: "done",
      attempts: 1,
      progress: 2,
      result: { twice: 42 },
    });
  });

  test("failures back off, end dead, and can be redriven", async () => {
    const handler = vi.fn().mockRejectedValue(new Error("boom"));
    const queue = queueOf({ store: newStore(), handler, maxAttempts: 3, backoff: { jitter: "none" } });
    const { id } = await queue.enqueue({ n: 1 });
    for (const nextInMs of [1000, 2000]) {
      expect(await queue.drain()).toMatchObject({ retried: 1, nextInMs });
      skip(nextInMs);
    }
    expect(await queue.drain()).toMatchObject({ dead: 1 });
    expect(await queue.dead()).toMatchObject([{ id, payload: { n: 1 }, attempts: 3, error: "boom" }]);
    handler.mockResolvedValue("ok");
    await queue.redrive(id);
    await queue.drain();
    expect(await queue.status(id)).toEqual({ state: "done", attempts: 1, result: "ok" });
  });

  test("a worker that is stopped renews a long job's lease until the job ends", async () => {
    const { pass, reached, open } = gate();
    const store = newStore();
    const queue = queueOf({ store, handler: pass, lease: 900 });
    const [first, stopped] = [await queue.enqueue(1), vi.fn()];
    const worker = queue.work();
    await reached;
    const stopping = worker.stop().then(stopped);
    const second = await queue.enqueue(2, { delay: 4000 });
    await advance(3600, 300);
    expect(await queueOf({ store, handler() {} }).drain()).toMatchObject({ done: 0 });
    expect(stopped).not.toHaveBeenCalled();
    skip(400);
    open();
    await stopping;
    expect(await queue.status(first.id)).toMatchObject({ state: "done", attempts: 1 });
    expect((await queue.status(second.id)).state).toBe("queued");
  });

  test("a stalled worker's signal aborts after a takeover, and its outcome is dropped", async () => {
    const [store, { pass, reached, open }] = [newStore(), gate()];
    let reason: unknown;
    const handler = async (_, { signal }) => {
      await Promise.all([pass(), aborted(signal)]);
      reason = signal.reason;
    };
    const queue = queueOf({ store, handler, lease: 900 });
    const { id } = await queue.enqueue(1);
    const draining = queue.drain();
    await reached;
    skip(900);
    await queueOf({ store, handler: () => "second" }).drain();
    open();
    await advance(300);
    expect([(await draining).lost, reason]).toMatchObject([1, { code: "lease-lost" }]);
    expect(await queue.status(id)).toMatchObject({ result: "second", attempts: 2 });
  });
});
