/** The bounds in bytes: on what a queue holds in Redis, and on each reply. */
import { createQueue, FatalJobError } from "edgeward/jobs";
import { describe, expect, test, vi } from "vitest";
import { useRedis } from "../support/stores.ts";
import { DEAD, DONE, jobStoreOn, onBothJobStores, operationsOf } from "./support.ts";

const KIB = 1024;

describe("maxBytes", () => {
  const redis = useRedis();
  const MAX_BYTES = 128 * KIB;
  const LARGE = { payload: "é".repeat(20 * KIB) };

  function smallQueue() {
    const clock = { now: 1e12 };
    const store = jobStoreOn(redis.server, { maxBytes: MAX_BYTES, now: () => clock.now });
    const key = (part) => `${store.prefix}:{queue:q}:${part}`;
    const hashBytes = async () =>
      Buffer.byteLength((await redis.server.command("HGETALL", key("jobs"))).join(""));
    return { q: operationsOf(store), store, clock, key, hashBytes };
  }

  test("an enqueue is refused before the hash passes it, until a job is done", async () => {
    const { q, store, hashBytes } = smallQueue();
    for (const id of "abc") expect(await q.add(id, LARGE)).toBe("accepted");
    await expect(createQueue({ store, name: "q" }).enqueue(LARGE.payload)).rejects.toMatchObject({
      code: "queue-full",
      status: 503,
    });
    expect(await q.add("a", LARGE)).toBe("accepted");
    for (let n = 0; (await q.add(`small${n}`, { payload: "x".repeat(500) })) === "accepted"; ) n++;
    expect(await hashBytes()).toBeLessThanOrEqual(MAX_BYTES);
    expect(await hashBytes()).toBeGreaterThan(MAX_BYTES - 5 * KIB);

    await q.claim("t", { maxJobs: 1 });
    await q.settle("a", "t", DONE);
    expect(await q.add("d", LARGE)).toBe("accepted");
  });

  test("dead jobs count, and so do their errors", async () => {
    const { q } = smallQueue();
    for (const id of "abc") await q.add(id, LARGE);
    for (const id of await q.take("t"))
      await q.settle(id, "t", { ...DEAD, error: "€".repeat(1000), maxDead: 9 });
    expect(await q.add("d")).toBe("queue-full");
    await q.redrive("a");
    expect(await q.add("d")).toBe("accepted");
  });

  test("jobs that version 0.1.0 adds or removes without counting are noticed within a minute", async () => {
    const { q, clock, key } = smallQueue();
    for (const id of "abc") await q.add(id, LARGE);
    await redis.server.command("HDEL", key("jobs"), "a", "a:payload");
    expect(await q.add("d", LARGE)).toBe("queue-full");
    clock.now += 60_000;
    expect(await q.add("e")).toBe("accepted");

    await redis.server.command("HSET", key("jobs"), "f", "1|queued|0|||0\n\n", "f:payload", LARGE.payload);
    clock.now += 60_000;
    expect(await q.add("d", LARGE)).toBe("queue-full");
  });

  test("a backlog of thousands that was never counted is counted over a few enqueues", async () => {
    const { q, key } = smallQueue();
    const fields = Array.from({ length: 2500 }, (_, n) => [n, "1|queued|0|||0\n\n", `${n}:payload`, "12345"]);
    await redis.server.command("HSET", key("jobs"), ...fields.flat());
    let accepted = 0;
    while (accepted < 10 && (await q.add(`new${accepted}`)) === "accepted") accepted++;
    expect(accepted).toBeLessThan(5);
    const counted = Number(await redis.server.command("GET", key("bytes")));
    expect(counted / (2500 * (256 + 5))).toBeCloseTo(1, 1);
  });

  test("a value that one job might not fit in is refused", () => {
    expect(() => jobStoreOn(redis.server, { maxBytes: 1000 })).toThrow("maxBytes must be");
  });
});

onBothJobStores((newStore) => {
  const LARGEST = "é".repeat(32_767);

  test("a claim takes no more jobs once it has 256 KiB, and says that more are due", async () => {
    const q = operationsOf(newStore());
    for (const id of "abcdef") await q.add(id, { payload: JSON.stringify(LARGEST) });
    const first = await q.claim("t1");
    expect([first.jobs.length, first.nextInMs]).toEqual([4, 0]);
    expect(await q.take("t2")).toEqual(["e", "f"]);
  });

  test("a page of large dead jobs is whole, though no reply has more than 256 KiB and one job", async () => {
    const store = newStore();
    const listDead = vi.fn(store.listDead);
    const handler = () => Promise.reject(new FatalJobError("no"));
    const queue = createQueue({ store: { ...store, listDead }, name: "q", handler, concurrency: 1 });
    const ids = [];
    for (let job = 0; job < 8; job++) ids.unshift((await queue.enqueue(LARGEST)).id);
    await queue.drain();
    expect((await queue.dead({ offset: 1, limit: 6 })).map(({ id }) => id)).toEqual(ids.slice(1, 7));
    expect(listDead.mock.settledResults.map(({ value }) => value.length)).toEqual([4, 2]);
  });
});
