/** What every job store promises. */
import { beforeEach, expect, test } from "vitest";
import { skip, useFakeTime } from "../support/time.ts";
import { DEAD, DONE, onBothJobStores, operationsOf, RETRY } from "./support.ts";

onBothJobStores((newStore) => {
  useFakeTime();
  let q: ReturnType<typeof operationsOf>;
  beforeEach(() => {
    q = operationsOf(newStore());
  });

  test("jobs are claimed by due time, and within a millisecond by arrival", async () => {
    await q.add("late", { delayMs: 10 });
    const ids = [..."zaybxcwdvneum"];
    for (const id of ids) await q.add(id);
    expect(await q.take("t1", { maxJobs: 32, concurrency: 32 })).toEqual(ids);
    expect(await q.claim("t2", { concurrency: 32 })).toEqual({ jobs: [], buried: [], nextInMs: 10 });
    skip(10);
    expect(await q.take("t3", { concurrency: 32 })).toEqual(["late"]);
  });

  test("payloads and results come back as they went in", async () => {
    const text = '[[],12345678901234567890,"é😀|\n%s"';
    await q.add("a", { payload: text });
    expect((await q.claim("t")).jobs).toEqual([{ id: "a", attempt: 1, payload: text, isSuspect: false }]);
    await q.settle("a", "t", { ...DONE, result: text });
    expect(await q.inspect("a")).toEqual({
      state: "done",
      attempts: 1,
      owner: "",
      progress: "",
      outcome: text,
    });
  });

  test("an id makes one job until its result expires", async () => {
    await q.add("a");
    await q.add("a");
    expect(await q.take("t1")).toEqual(["a"]);
    await q.settle("a", "t1", DONE);
    skip(4999);
    await q.add("a");
    expect(await q.take("t2")).toEqual([]);
    skip(1);
    expect(await q.inspect("a")).toBe("absent");
    await q.add("a");
    expect(await q.take("t3")).toEqual(["a"]);
  });

  test("limits count unfinished jobs, and spare a duplicate", async () => {
    const limits = { maxBacklog: 2, maxPerUser: 1, owner: "alice" };
    await q.add("a", limits);
    await q.claim("t");
    expect(await q.add("b", limits)).toBe("too-many-jobs");
    expect(await q.add("c", { ...limits, owner: "bob" })).toBe("accepted");
    expect(await q.add("d", { ...limits, owner: "" })).toBe("queue-full");
    expect(await q.add("a", limits)).toBe("accepted");
    await q.settle("a", "t", DEAD);
    expect(await q.add("b", limits)).toBe("accepted");
  });

  test("a late duplicate of an enqueue changes nothing, whether it was accepted or refused", async () => {
    await q.add("a", { token: "e1" });
    await q.add("b", { token: "e2", maxBacklog: 1 });
    await q.claim("t");
    await q.settle("a", "t", DONE);
    skip(6000);
    expect(await q.add("a", { token: "e1" })).toBe("accepted");
    expect(await q.add("b", { token: "e2", maxBacklog: 1 })).toBe("queue-full");
    expect((await q.counts()).queued).toBe(0);
  });

  test("concurrency holds across claims", async () => {
    for (const id of "abcd") await q.add(id);
    expect(await q.take("t1", { concurrency: 3, maxJobs: 2 })).toEqual(["a", "b"]);
    expect(await q.take("t2", { concurrency: 3 })).toEqual(["c"]);
    expect(await q.claim("t3", { concurrency: 3 })).toMatchObject({ jobs: [], nextInMs: 1000 });
    await q.settle("a", "t1", DONE);
    expect(await q.take("t4", { concurrency: 3 })).toEqual(["d"]);
  });

  test("a resent claim gives the same jobs, and counts no second attempt", async () => {
    await q.add("a");
    const first = await q.claim("t");
    await q.add("b");
    skip(900);
    expect(await q.claim("t")).toEqual(first);
    skip(900);
    expect(await q.renew("a", "t")).toBe(true);
    expect((await q.inspect("a")).attempts).toBe(1);
  });

  test("a late duplicate of a claim takes nothing, even if the claim took nothing", async () => {
    await q.claim("empty");
    await q.add("a");
    expect(await q.take("empty")).toEqual([]);
    await q.claim("t");
    await q.settle("a", "t", RETRY);
    expect(await q.take("t")).toEqual([]);
    expect(await q.inspect("a")).toMatchObject({ state: "queued", attempts: 1, outcome: "oops" });
  });

  test("a late renewal neither shortens a lease nor takes progress back", async () => {
    await q.add("a");
    await q.claim("t");
    await q.renew("a", "t", 9000, { progress: "2", revision: 2 });
    await q.renew("a", "t", 1000, { progress: "1", revision: 1 });
    skip(8999);
    expect(await q.take("other")).toEqual([]);
    expect((await q.inspect("a")).progress).toBe("2");
  });

  test("an ended lease is not revived, but its outcome counts until a takeover", async () => {
    await q.add("a");
    await q.claim("t");
    skip(1000);
    expect(await q.renew("a", "t")).toBe(false);
    expect(await q.settle("a", "t", DONE)).toBe(true);
  });

  test("after a takeover the stale worker changes nothing", async () => {
    await q.add("a");
    await q.claim("old");
    skip(1000);
    expect((await q.claim("new")).jobs).toMatchObject([{ id: "a", attempt: 2 }]);
    expect(await q.renew("a", "old")).toBe(false);
    for (const outcome of [DONE, RETRY, DEAD]) expect(await q.settle("a", "old", outcome)).toBe(false);
    expect(await q.inspect("a")).toMatchObject({ state: "running", attempts: 2 });
  });

  test.for([DONE, RETRY, DEAD])("settling as $state twice is settling once", async (outcome) => {
    for (const id of "ab") await q.add(id, { owner: "alice" });
    await q.claim("t");
    await q.settle("a", "t", outcome);
    const counts = await q.counts();
    expect(await q.settle("a", "t", outcome)).toBe(true);
    expect(await q.counts()).toEqual(counts);
    expect(await q.add("c", { owner: "alice", maxPerUser: 1 })).toBe("too-many-jobs");
  });

  test("a job that kills its workers ends dead, and does not take its neighbour with it", async () => {
    for (const id of "ab") await q.add(id);
    for (const token of ["t1", "t2"]) {
      expect(await q.take(token)).toEqual(["a", "b"]);
      skip(1000);
    }
    expect((await q.claim("t3")).jobs).toMatchObject([{ id: "a", attempt: 3, isSuspect: true }]);
    expect(await q.take("t4", { takesSuspect: false })).toEqual([]);
    skip(1000);
    expect(await q.claim("t5")).toMatchObject({ jobs: [{ id: "b" }], buried: [{ id: "a", attempt: 3 }] });
    expect(await q.settle("a", "t3", DONE)).toBe(false);
  });

  test("the dead list keeps the newest, and a late duplicate of a redrive changes nothing", async () => {
    for (const id of "cba") await q.add(id);
    for (const id of await q.take("t1")) await q.settle(id, "t1", DEAD);
    const diedAt = Date.now() + 1;
    expect(await q.dead(1, 5)).toEqual([{ id: "b", attempts: 1, error: "oops", payload: "{}", diedAt }]);
    expect([await q.inspect("c"), await q.redrive("c")]).toEqual(["absent", false]);
    expect(await q.redrive("a", "r")).toBe(true);
    expect((await q.claim("t2")).jobs).toMatchObject([{ id: "a", attempt: 1 }]);
    await q.settle("a", "t2", DEAD);
    expect(await q.redrive("a", "r")).toBe(true);
    expect((await q.dead()).map(({ id }) => id)).toEqual(["a", "b"]);
  });

  test("counts give the depth by state and the oldest job's wait", async () => {
    for (const id of "abc") await q.add(id);
    await q.add("d", { delayMs: 30 * 86_400_000 });
    await q.claim("t", { maxJobs: 2 });
    await q.settle("a", "t", DEAD);
    skip(700);
    expect(await q.counts()).toEqual({ queued: 1, delayed: 1, running: 1, dead: 1, oldestAgeMs: 700 });
  });
});
