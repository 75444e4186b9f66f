import { createPool, createSerialQueue } from "edgeward/async";
import {
  abortAfter,
  after,
  elapsed,
  equal,
  fail,
  failure,
  range,
  refuses,
  same,
  test,
} from "../portable/kit.ts";

test("tasks of 300, 100, 150 and 100 ms in a pool of 2 end in the order 2, 3, 1, 4", async () => {
  const pool = createPool({ concurrency: 2 });
  const ended = [];
  const runs = [300, 100, 150, 100].map((ms, index) =>
    pool.run(() => after(ms).then(() => ended.push(index + 1) && index + 1)),
  );
  equal([pool.running, pool.waiting], [2, 2]);
  equal(await Promise.all(runs), [1, 2, 3, 4]);
  equal([ended, elapsed(), pool.running, pool.waiting], [[2, 3, 1, 4], 350, 0, 0]);
});

test("a full waiting list refuses at once", async () => {
  for (const maxWaiting of [0, 2]) {
    const pool = createPool({ concurrency: 1, maxWaiting });
    const runs = range(maxWaiting + 1).map(() => pool.run(() => after(10)));
    equal((await failure(pool.run(() => 1))).code, "queue-full");
    await Promise.all(runs);
    equal(await pool.run(() => 1), 1);
  }
});

test("an abort while queued in a pool rejects at once, never runs the task, and frees the place", async () => {
  const pool = createPool({ concurrency: 1, maxWaiting: 1 });
  const started = [];
  pool.run(() => after(100));
  const signal = abortAfter(10);
  same(await failure(pool.run(() => started.push("aborted"), { signal })), signal.reason);
  equal([elapsed(), pool.waiting], [10, 0]);
  await pool.run(() => started.push("next"));
  equal(started, ["next"]);
});

test("an abort at any moment of a handover loses no place", async () => {
  const pool = createPool({ concurrency: 1 });
  for (const microtasks of range(16)) {
    const controller = new AbortController();
    const runs = [
      pool.run(() => 1),
      pool.run(() => 2, { signal: controller.signal }).catch(() => 2),
      pool.run(() => 3),
    ];
    for (const _ of range(microtasks)) await undefined;
    controller.abort();
    equal([await Promise.all(runs), pool.running, pool.waiting], [[1, 2, 3], 0, 0]);
  }
});

test("a task that ignores its abort keeps its place until it ends", async () => {
  const pool = createPool({ concurrency: 1 });
  await failure(pool.run(() => after(100), { signal: abortAfter(10) }));
  equal([elapsed(), await pool.run(elapsed)], [10, 100]);
});

test("a slow task is never taken for a dead one", async () => {
  const pool = createPool({ concurrency: 1 });
  pool.run(() => after(6000));
  equal(await pool.run(elapsed), 6000);
});

test("a promise in place of a task is a clear error", async () => {
  await refuses(
    createPool({ concurrency: 1 }).run(Promise.resolve()),
    /task must be a function, got a promise/,
  );
  await refuses(createSerialQueue().run(Promise.resolve()), /got a promise/);
  await refuses(() => createPool({ concurrency: 0 }), /concurrency must be/);
  await refuses(() => createPool({ concurrency: 1, maxWaiting: Infinity }), /maxWaiting must be/);
});

test("a serial queue keeps its order, and a failure does not stop it", async () => {
  const queue = createSerialQueue();
  const error = new Error("broken");
  const runs = [
    queue.run(() => after(30).then(elapsed)),
    failure(queue.run(fail(error))),
    queue.run(() => after(5).then(elapsed)),
  ];
  const [first, second, third] = await Promise.all(runs);
  equal([first, third], [30, 35]);
  same(second, error);
});

test("tasks wait only for those with the same key", async () => {
  const queue = createSerialQueue();
  const run = (key) => queue.run(() => after(10).then(elapsed), { key });
  equal(await Promise.all(["a", "b", "a", undefined, ""].map(run)), [10, 10, 20, 10, 10]);
  await refuses(run({}), /key must be a string or a number, got an object/);
  const [first, second] = await Promise.all([run(7), run("7")]);
  equal(second - first, 10);
});

test("a serial queue bounds its keys, and forgets those that are idle", async () => {
  const queue = createSerialQueue({ maxKeys: 1 });
  const first = queue.run(() => after(10), { key: "a" });
  equal((await failure(queue.run(() => 1, { key: "b" }))).code, "queue-full");
  await first;
  equal(await queue.run(() => 1, { key: "b" }), 1);
});
