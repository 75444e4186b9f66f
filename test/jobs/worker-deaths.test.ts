/** A job that kills its worker must not take the jobs that ran beside it to the dead list. */
import { createQueue } from "edgeward/jobs";
import { expect, test } from "vitest";
import { gate, idle, skip, useFakeTime } from "../support/time.ts";
import { DONE, onBothJobStores, operationsOf } from "./support.ts";

useFakeTime();

const LEASE_MS = 1000;
const KILLER = 7;
const never = () => new Promise(() => {});

/** Starts a worker that makes no further call to the store once it has run the killer. */
function startWorker(store, method, maxAttempts) {
  let isAlive = true;
  const mortal = { ...store };
  for (const name of ["claim", "renew", "settle"])
    mortal[name] = (...args) => (isAlive ? store[name](...args) : never());
  async function handler(n) {
    if (n === KILLER) isAlive = false;
  }
  createQueue({ store: mortal, name: "q", handler, maxAttempts, lease: LEASE_MS })[method]();
}

onBothJobStores((newStore) => {
  test.for([
    ["work", 2],
    ["drain", 2],
    ["drain", 3],
  ])("of 20 jobs under %s() with %i attempts, only the killer ends dead", async ([method, maxAttempts]) => {
    const store = newStore();
    const queue = createQueue({ store, name: "q" });
    const ids = [];
    for (let n = 0; n < 20; n++) ids.push((await queue.enqueue(n)).id);
    for (let restarts = 0; restarts <= maxAttempts; restarts++) {
      startWorker(store, method, maxAttempts);
      // A worker waits a turn of the event loop between claims, and there are at most 20 of those.
      for (let turn = 0; turn < 20; turn++) await idle();
      skip(LEASE_MS);
    }
    expect(await queue.dead()).toMatchObject([{ payload: KILLER, attempts: maxAttempts }]);
    const statuses = await Promise.all(ids.map((id) => queue.status(id)));
    expect(statuses.filter(({ state }) => state === "done")).toHaveLength(19);
  });

  test("a busy worker takes nothing while a suspect waits, and others go on once it has started", async () => {
    const q = operationsOf(newStore());
    const [busy, free] = [false, true].map((takesSuspect) => ({ takesSuspect, maxAttempts: 2 }));
    await q.add("suspect");
    await q.claim("died");
    for (const id of "ab") await q.add(id);
    skip(LEASE_MS);
    expect(await q.take("t1", busy)).toEqual([]);
    expect(await q.take("t2", free)).toEqual(["suspect"]);
    expect(await q.take("t3", busy)).toEqual(["a", "b"]);
    expect(await q.settle("suspect", "t2", DONE)).toBe(true);
  });

  test("a worker starts no job that arrives while it runs a suspect", async () => {
    const [store, { pass, reached, open }] = [newStore(), gate()];
    const queue = createQueue({ store, name: "q", handler: (waits) => waits && pass(), maxAttempts: 2 });
    await queue.enqueue(true);
    await operationsOf(store).claim("died");
    skip(LEASE_MS);
    const draining = queue.drain();
    await reached;
    const { id } = await queue.enqueue(false);
    await idle();
    expect((await queue.status(id)).state).toBe("queued");
    open();
    expect(await draining).toMatchObject({ done: 2 });
  });
});
