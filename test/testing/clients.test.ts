import { Ratelimit } from "@upstash/ratelimit";
import { Redis } from "@upstash/redis";
import { describe, expect, test } from "vitest";
import { sharedRedis } from "./support.ts";

const redis = sharedRedis();
const connect = (options = {}) => new Redis({ url: redis().url, token: redis().token, ...options });

describe.each([
  ["its default encoding", {}],
  ["base64", { responseEncoding: "base64" }],
  ["no auto-pipelining", { enableAutoPipelining: false }],
])("@upstash/redis with %s", (_, options) => {
  test("reads back what it wrote", async () => {
    const client = connect(options);
    expect(await client.set("a", { text: "é😀" })).toBe("OK");
    await client.hset("h", { status: "OK", count: 2 });
    expect(await client.get("a")).toEqual({ text: "é😀" });
    expect(await client.hgetall("h")).toEqual({ status: "OK", count: 2 });
    expect(await client.get("missing")).toBeNull();
  });

  test.each(["pipeline", "multi"] as const)("sends a %s in one round trip", async (kind) => {
    expect(await connect(options)[kind]().set("n", 1).incr("n").get("n").exec()).toEqual(["OK", 2, 2]);
    expect(redis().counts).toEqual({ roundTrips: 1, commands: 3 });
  });

  test("throws Redis's error", async () => {
    await redis().command("SET", "a", "x");
    await expect(connect(options).lpush("a", 1)).rejects.toThrow(/WRONGTYPE/);
  });
});

test("auto-pipelining makes one round trip of concurrent commands", async () => {
  const client = connect({ enableAutoPipelining: true });
  expect(await Promise.all([client.incr("n"), client.incr("n"), client.incr("n")])).toEqual([1, 2, 3]);
  expect(redis().counts).toEqual({ roundTrips: 1, commands: 3 });
});

// Windows so long that no run of the test straddles two.
test.each([
  ["fixed window", Ratelimit.fixedWindow(3, "36500 d")],
  ["sliding window", Ratelimit.slidingWindow(3, "36500 d")],
  ["token bucket", Ratelimit.tokenBucket(1, "1 d", 3)],
])("@upstash/ratelimit's %s admits its limit, by hash once warm", async (_, limiter) => {
  const ratelimit = new Ratelimit({ redis: connect(), limiter, ephemeralCache: false, timeout: 0 });
  const admitted = [(await ratelimit.limit("ada")).success];
  redis().resetCounts();
  for (let call = 0; call < 4; call++) admitted.push((await ratelimit.limit("ada")).success);
  expect(admitted).toEqual([true, true, true, false, false]);
  expect(redis().counts).toEqual({ roundTrips: 4, commands: 4 });
  expect((await ratelimit.getRemaining("grace")).remaining).toBe(3);
  await ratelimit.resetUsedTokens("ada");
  expect((await ratelimit.limit("ada")).success).toBe(true);
});
