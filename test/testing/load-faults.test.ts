import { createHash } from "node:crypto";
import type { LoadFault } from "edgeward/testing";
import { describe, expect, test } from "vitest";
import { eventually } from "../support/time.ts";
import { KEY_LOCKING, ownRedis, post, refusal, request, result, sharedRedis } from "./support.ts";

const sha1 = (source: string) => createHash("sha1").update(source).digest("hex");

describe("slow replies and slow links", () => {
  const redis = sharedRedis();
  const stored = (key: string) => redis().command("EXISTS", key);

  test("a late request is applied while its caller still waits", async () => {
    redis().inject({ kind: "late", ms: "1h" });
    const caller = new AbortController();
    const outcome = post(redis(), ["SET", "k", "v"], "/", { signal: caller.signal }).catch(() => "gave up");
    await eventually(() => stored("k")).toBe(1);
    caller.abort();
    expect(await outcome).toBe("gave up");
  });

  test("a late reply arrives, and no sooner than it should", async () => {
    redis().inject({ kind: "late", ms: 60 });
    const start = performance.now();
    expect(await result(redis(), "INCR", "n")).toBe(1);
    expect(performance.now() - start).toBeGreaterThan(50);
  });

  test("traffic counts the bytes of bodies, until resetCounts()", async () => {
    await result(redis(), "ECHO", "é");
    expect(redis().traffic).toEqual({ bytesReceived: 13, bytesSent: 15 });
    expect(redis().counts).toEqual({ roundTrips: 1, commands: 1 });
    redis().resetCounts();
    expect(redis().traffic).toEqual({ bytesReceived: 0, bytesSent: 0 });
  });

  test.each(["SET", "GET"])("four %s calls share one link, and arrive whole", async (name) => {
    const value = "é".repeat(20_000);
    await redis().command("SET", "k", value);
    redis().inject({ kind: "bandwidth", bytesPerSecond: 1_000_000 });
    const [command, reply] = name === "SET" ? [[name, "k", value], "OK"] : [[name, "k"], value];
    const start = performance.now();
    const replies = await Promise.all([1, 2, 3, 4].map(() => result(redis(), ...command)));
    expect(performance.now() - start).toBeGreaterThan(150);
    expect(replies).toEqual([reply, reply, reply, reply]);
  });

  test("a small request passes a large one that is under way", async () => {
    redis().inject({ kind: "bandwidth", bytesPerSecond: 10_000 });
    const caller = new AbortController();
    const large = post(redis(), ["SET", "k", "x".repeat(1e6)], "/", { signal: caller.signal });
    await eventually(() => redis().counts.roundTrips).toBe(1);
    expect(await result(redis(), "EXISTS", "k")).toBe(0);
    caller.abort();
    await expect(large).rejects.toThrow();
  });

  test("an upload whose caller hangs up is not applied", async () => {
    const caller = new AbortController();
    const when = () => {
      caller.abort();
      return true;
    };
    redis().inject({ kind: "bandwidth", bytesPerSecond: 100_000, when });
    const value = "x".repeat(30_000);
    await expect(post(redis(), ["SET", "cut", value], "/", { signal: caller.signal })).rejects.toThrow();
    // This one is as long and starts later, so the first would have arrived before it.
    await result(redis(), "SET", "whole", value);
    expect([await stored("cut"), await stored("whole")]).toEqual([0, 1]);
  });

  test("a reply arrives piece by piece, and stops when its caller hangs up", async () => {
    await redis().command("SET", "k", "x".repeat(1e6));
    redis().inject({ kind: "bandwidth", bytesPerSecond: 10_000 });
    const reader = (await request(redis(), "/get/k")).body?.getReader();
    expect((await reader?.read())?.value?.length).toBeLessThan(1e6);
    await reader?.cancel();
    await eventually(async () => {
      const before = redis().traffic.bytesSent;
      await result(redis(), "ECHO", "x".repeat(187));
      return redis().traffic.bytesSent - before;
    }).toBe(200);
  });

  test.each<LoadFault>([
    { kind: "late", ms: "1h" },
    { kind: "bandwidth", bytesPerSecond: 1 },
  ])("close() ends a request held by a $kind fault", async (fault) => {
    const own = await ownRedis();
    own.inject(fault);
    const outcome = post(own, ["ECHO", "x".repeat(1000)]).catch(() => "destroyed");
    await eventually(() => own.counts.roundTrips).toBe(1);
    await own.close();
    expect(await outcome).toBe("destroyed");
  });

  test.each([
    [{ kind: "late" }, /ms must be a duration/],
    [{ kind: "bandwidth" }, /bytesPerSecond must be/],
    [{ kind: "bandwidth", bytesPerSecond: 0 }, /bytesPerSecond must be/],
    [{ kind: "refuse-write", nth: 0 }, /nth must be/],
    [{ kind: "refuse-write", error: "a\nb" }, /error must be one line/],
    [{ kind: "refuse-write", ms: 1 }, /each name in a refuse-write fault/],
  ])("the fault %j is refused with its cause", (fault, message) => {
    expect(() => redis().inject(fault as LoadFault)).toThrow(message);
  });
});

describe.each(["auto", "embedded"] as const)("refused writes on the %s engine", (engine) => {
  const redis = sharedRedis({ engine });
  const MOVE = `${KEY_LOCKING}
    local value = redis.call("GET", "old")
    redis.call("del", "old")
    redis.call("set", "new", value)
    redis.call("SADD", "index", "new")
    return value`;
  const keys = async () => (await redis().command<string[]>("KEYS", "*")).sort();

  test("by default reads and deletes work, and a write that adds data fails", async () => {
    await redis().command("SET", "old", "v");
    redis().inject({ kind: "refuse-write" });
    expect(await refusal(redis(), "EVAL", MOVE, 0)).toMatch(/^ERR .*max single record size exceeded/);
    expect([await keys(), redis().refusedWrites]).toEqual([[], 1]);
    redis().resetCounts();
    expect(redis().refusedWrites).toBe(0);
  });

  test.each([
    [1, ["old"], 1],
    [2, [], 1],
    [3, ["new"], 1],
    [4, ["index", "new"], 0],
  ])("nth: %i leaves %j, by hash too", async (nth, left, refused) => {
    await redis().command("SET", "old", "v");
    await result(redis(), "SCRIPT", "LOAD", MOVE);
    redis().inject({ kind: "refuse-write", nth });
    const { status } = await post(redis(), ["EVALSHA", sha1(MOVE), 0]);
    expect([status, await keys(), redis().refusedWrites]).toEqual([refused ? 400 : 200, left, refused]);
  });

  test.each(["/pipeline", "/multi-exec"])("each script in %s counts its own writes", async (path) => {
    const script = 'redis.call("INCR", KEYS[1]) return redis.call("INCR", KEYS[1])';
    redis().inject({ kind: "refuse-write", nth: 2, error: 'OOM "full" \\1' });
    const { json } = await post(
      redis(),
      [
        ["EVAL", script, 1, "n"],
        ["EVALSHA", sha1(script), 1, "n"],
        ["INCR", "n"],
      ],
      path,
    );
    const refused = { error: expect.stringContaining('OOM "full" \\1') };
    expect([json, redis().refusedWrites]).toEqual([[refused, refused, { result: 3 }], 2]);
  });

  test("a refusal that the script catches is counted", async () => {
    redis().inject({ kind: "refuse-write" });
    const script = 'return { redis.pcall("SET", "a", 1).err, pcall(redis.call, "SET", "b", 1) and 1 or 0 }';
    expect(await result(redis(), "EVAL", script, 0)).toEqual(["ERR max single record size exceeded", 0]);
    expect([await keys(), redis().refusedWrites]).toEqual([[], 2]);
  });

  test("a script first sent under the fault runs by its hash afterwards", async () => {
    const script = 'return redis.call("INCR", "first-sent")';
    redis().inject({ kind: "refuse-write", times: 2 });
    expect(await refusal(redis(), "EVALSHA", sha1(script), 0)).toMatch(/^NOSCRIPT/);
    expect(await refusal(redis(), "EVAL", script, 0)).toMatch(/record size/);
    expect(await result(redis(), "EVALSHA", sha1(script), 0)).toBe(1);
  });
});
