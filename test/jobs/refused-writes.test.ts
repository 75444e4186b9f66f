/** Redis can refuse any write of a script, and keeps the writes before it. No job may suffer for that. */
import { StoreError } from "edgeward";
import { createQueue, FatalJobError } from "edgeward/jobs";
import { describe, expect, test } from "vitest";
import { useRedis } from "../support/stores.ts";
import { refusingStore } from "./refusing-store.ts";
import { DEAD, DONE, jobStoreOn, operationsOf, RETRY } from "./support.ts";

const redis = useRedis();
const ALICE = { owner: "alice" };
const LONG_DONE = { ...DONE, ttlMs: 3_600_000 };

async function queued(q, ids = "a") {
  for (const id of ids) await q.add(id, ALICE);
}

async function running(q, ids = "a") {
  await queued(q, ids);
  await q.claim("first");
}

async function dead(q) {
  await running(q);
  await q.settle("a", "first", DEAD);
}

/** Acts as a worker does, and adds each job that it runs to `runs`. */
async function runBatch(q, token, runs, terms = {}, afterClaim = () => {}) {
  const ids = await q.take(token, terms);
  afterClaim();
  for (const id of ids) {
    runs.push(id);
    await q.settle(id, token, LONG_DONE);
  }
}

/**
 * Every way in which a script changes a job. `ends` says how each job ends if the call succeeds, and how often
 * it runs from the call on. `orElse` is another ending that is right if the call fails and is not repeated.
 */
const CHANGES = {
  "an enqueue": {
    call: (q) => q.add("a", { ...ALICE, token: "e" }),
    ends: { a: "done 1" },
    orElse: { a: "absent 0" },
  },
  "a claim of due jobs": {
    before: (q) => queued(q, "ab"),
    claim: { maxAttempts: 1 },
    ends: { a: "done 1", b: "done 1" },
  },
  "a repeated claim": {
    before: (q) => running(q),
    waitMs: 500,
    claim: { token: "first" },
    ends: { a: "done 1" },
  },
  "a claim of ended leases": {
    before: (q) => running(q, "ab"),
    waitMs: 1000,
    claim: {},
    ends: { a: "done 1", b: "done 1" },
  },
  "a claim that buries a job": {
    before: (q) => running(q),
    waitMs: 1000,
    claim: { maxAttempts: 1 },
    ends: { a: "dead 0" },
  },
  "a renewal": {
    before: running,
    call: (q) => q.renew("a", "first", 1500, { progress: "1", revision: 1 }),
    ends: { a: "done 1" },
  },
  "the save of a result": {
    before: running,
    call: (q) => q.settle("a", "first", LONG_DONE),
    ends: { a: "done 0" },
    orElse: { a: "done 1" },
  },
  "the save of a retry": {
    before: running,
    call: (q) => q.settle("a", "first", RETRY),
    ends: { a: "done 1" },
  },
  "a death that trims the dead list": {
    async before(q) {
      await running(q, "ab");
      await q.settle("b", "first", DEAD);
    },
    call: (q) => q.settle("a", "first", { ...DEAD, maxDead: 1 }),
    ends: { a: "dead 0" },
    orElse: { a: "done 1" },
  },
  "a redrive": {
    before: dead,
    call: (q) => q.redrive("a", "r"),
    ends: { a: "done 1" },
    orElse: { a: "dead 0" },
  },
};

/** Makes the change under a fault, then works the queue off. Returns false if the fault refused nothing. */
async function checkChange(change, { store, clock, startFault, endFault, refusals, isExact }) {
  const q = operationsOf(store);
  const runs = [];
  // Counts are cleared when the queue empties. This job stays, so that an error in them shows.
  await q.add("bystander", { ...ALICE, delayMs: 86_400_000 });
  await change.before?.(q);
  clock.now += change.waitMs ?? 0;

  let hasFailed = false;
  startFault();
  try {
    if (change.call) await change.call(q);
    else await runBatch(q, change.claim.token ?? "second", runs, change.claim, endFault);
  } catch (error) {
    if (!(error instanceof StoreError)) throw error;
    hasFailed = true;
  }
  endFault();
  if ((await refusals()) === 0) return false;

  for (const token of ["later1", "later2"]) {
    clock.now += 2000;
    await runBatch(q, token, runs, change.claim && { maxAttempts: change.claim.maxAttempts ?? 3 });
  }
  const ends = {};
  const deadIds = (await q.dead()).map(({ id }) => id);
  for (const id of Object.keys(change.ends)) {
    const { state = "absent" } = await q.inspect(id);
    ends[id] = `${state} ${runs.filter((run) => run === id).length}`;
    expect(deadIds.includes(id)).toBe(state === "dead");
  }
  expect(hasFailed ? [change.ends, change.orElse] : [change.ends]).toContainEqual(ends);
  expect(await q.counts()).toMatchObject({ queued: 0, delayed: 1, running: 0 });
  if (isExact) {
    const limit = { ...ALICE, maxPerUser: 2 };
    expect([await q.add("x", limit), await q.add("y", limit)]).toEqual(["accepted", "too-many-jobs"]);
  }
  return true;
}

async function forEachWrite(check) {
  let nth = 1;
  while (await check(nth).catch((cause) => Promise.reject(new Error(`at write ${nth}`, { cause })))) nth++;
  expect(nth).toBeGreaterThan(1);
}

describe.for(Object.entries(CHANGES))("in %s no job is lost, stuck or run twice", ([, change]) => {
  test("when each write in turn is refused once", () =>
    forEachWrite((nth) => {
      const clock = { now: 1e12 };
      redis.server.resetCounts();
      return checkChange(change, {
        store: jobStoreOn(redis.server, { now: () => clock.now }),
        clock,
        startFault: () =>
          redis.server.inject({ kind: "refuse-write", nth, when: () => redis.server.refusedWrites === 0 }),
        endFault: () => redis.server.heal(),
        refusals: () => redis.server.refusedWrites,
        isExact: true,
      });
    }));

  test.for([
    ["all but deletes are refused", "not isDelete"],
    ["everything is refused, undoing included", "true"],
  ])("when from each write on, %s", ([, condition]) =>
    forEachWrite((nth) => {
      const { store, control } = refusingStore(redis.server);
      return checkChange(change, {
        store,
        clock: control,
        startFault: () => Object.assign(control, { refuseIf: `nth >= ${nth} and ${condition}` }),
        endFault: () => Object.assign(control, { refuseIf: "false" }),
        refusals: control.refusals,
      });
    }),
  );
});

test("a queue whose hash refuses every write still runs, retries, buries and redrives its jobs", async () => {
  const { store, control } = refusingStore(redis.server);
  let isRepaired = false;
  async function handler(n, { attempt, progress }) {
    await progress("half");
    if (n === 0 && !isRepaired) throw new FatalJobError("broken");
    if (n === 1 && attempt === 1) throw new Error("once more");
    return n;
  }
  const queue = createQueue({ store, name: "q", handler, backoff: () => 0, onEvent() {} });
  const ids = [];
  for (let n = 0; n < 12; n++) ids.push((await queue.enqueue(n, { user: "alice" })).id);

  control.refuseIf = "key == KEYS[4] and not isDelete";
  await expect(queue.enqueue(12, { user: "alice" })).rejects.toThrow("record size");
  expect(await queue.counts()).toMatchObject({ queued: 12 });
  expect(await queue.drain()).toMatchObject({ done: 11, retried: 1, dead: 1, lost: 0 });
  expect(await queue.dead()).toMatchObject([{ id: ids[0], payload: 0, error: "broken" }]);
  isRepaired = true;
  expect(await queue.redrive(ids[0])).toBe(true);
  await queue.drain();

  for (const [n, id] of ids.entries())
    expect(await queue.status(id)).toMatchObject({ state: "done", result: n });
  const lasting = ["due", "running", "dead", "jobs", "users", "overflow", "bytes"].map(control.key);
  expect(await redis.server.command("EXISTS", ...lasting)).toBe(0);
});

test("a record that version 0.1.0 rewrites takes the place of its overflow entry", async () => {
  const { store, control } = refusingStore(redis.server);
  const q = operationsOf(store);
  await q.add("a");
  control.refuseIf = "key == KEYS[4]";
  expect(await q.take("new")).toEqual(["a"]);
  await redis.server.command("HSET", control.key("jobs"), "a", "1|running|1|old||0\n\n");
  control.refuseIf = "false";
  expect([await q.settle("a", "new", DONE), await q.settle("a", "old", DONE)]).toEqual([false, true]);
});

test("a user whose count was left too high can enqueue once the queue has no unfinished job", async () => {
  const { store, control } = refusingStore(redis.server);
  await redis.server.command("HSET", control.key("users"), "alice", 1);
  expect(await operationsOf(store).add("a", { ...ALICE, maxPerUser: 1 })).toBe("accepted");
});
