import { Ratelimit } from "@upstash/ratelimit";
import { Redis } from "@upstash/redis";
import { createGuard } from "edgeward";
import { upstashLimit } from "edgeward/upstash-ratelimit";
import { describe, expect, it } from "vitest";
import { guarded, outcome } from "../support/app.ts";
import { useRedis } from "../support/stores.ts";

const redis = useRedis();
const PATIENT = { timeout: "1m" };

function ratelimit(limiter = Ratelimit.fixedWindow(3, "3650 d"), more = {}) {
  const client = new Redis({ url: redis.server.url, token: redis.server.token, retry: false });
  return new Ratelimit({ redis: client, limiter, prefix: crypto.randomUUID(), timeout: 0, ...more });
}

describe.each([
  ["fixed", Ratelimit.fixedWindow(3, "3650 d"), "q=3;w=315360000"],
  ["sliding", Ratelimit.slidingWindow(3, "3650 d"), "q=3;w=315360000"],
  ["token bucket", Ratelimit.tokenBucket(1, "1 d", 3), "q=1;w=86400"],
])("its %s limiter", (_name, limiter, policy) => {
  it("keeps its counters, and gets our headers and refusals", async () => {
    const theirs = ratelimit(limiter);
    await theirs.limit("alice");
    const api = guarded({ rateLimit: upstashLimit(theirs, { name: "api", ...PATIENT }) });
    const second = await api.get();
    expect(second.headers.get("ratelimit-policy")).toBe(`"api";${policy}`);
    expect(second.headers.get("ratelimit")).toMatch(/^"api";r=1;t=\d+$/);
    await api.get();
    const refusal = await api.get();
    expect(await outcome(refusal)).toBe("429 rate-limited");
    expect(Number(refusal.headers.get("retry-after"))).toBeGreaterThan(1);
    expect(await outcome(api.get({ user: "bob" }))).toBe("201");
  });

  it("is counted locally, by its own numbers, when Redis is down from the start", async () => {
    redis.server.inject({ kind: "fail" });
    const api = guarded({ rateLimit: upstashLimit(ratelimit(limiter), PATIENT) });
    for (let count = 0; count < 4; count++) await api.get();
    expect(api.runs).toBe(3);
    expect(api.eventsOf("store-error")[0].reason).toBe("rejected");
    expect(JSON.stringify(api.events)).not.toContain("alice");
  });
});

it("takes its timeout for a failure, not for a success", async () => {
  redis.server.inject({ kind: "hang" });
  const api = guarded({
    rateLimit: upstashLimit(ratelimit(undefined, { timeout: 5 }), PATIENT),
    onStoreError: "deny",
  });
  expect([await outcome(api.get()), api.eventsOf("store-error")[0].reason]).toEqual([
    "503 store-unavailable",
    "timeout",
  ]);
});

it("spares replays, and gives back our charge and our claim when it refuses", async () => {
  const theirs = ratelimit(Ratelimit.fixedWindow(1, "3650 d"), { ephemeralCache: false });
  const policies = [upstashLimit(theirs, PATIENT), { name: "ours", limit: 5, window: "1h" }];
  const api = guarded({ store: redis.store(), idempotency: true, rateLimit: policies });
  expect([await outcome(api.post()), await outcome(api.post())]).toEqual(["201", "201 replayed"]);
  expect(await outcome(api.post({ key: "k2" }))).toBe("429 rate-limited");
  await theirs.resetUsedTokens("alice");
  const retry = await api.post({ key: "k2" });
  expect([retry.status, retry.headers.get("ratelimit")]).toEqual([
    201,
    expect.stringContaining('"ours";r=3'),
  ]);
});

it("charges and refuses replays under countReplays", async () => {
  const rateLimit = upstashLimit(ratelimit(Ratelimit.fixedWindow(2, "3650 d")), {
    countReplays: true,
    ...PATIENT,
  });
  const api = guarded({ store: redis.store(), idempotency: true, rateLimit });
  expect([await outcome(api.post()), await outcome(api.post()), await outcome(api.post())]).toEqual([
    "201",
    "201 replayed",
    "429 rate-limited",
  ]);
});

it("passes the cost on, and hands pending to waitUntil", async () => {
  const theirs = ratelimit(undefined, { analytics: true });
  const guard = createGuard({
    user: () => "alice",
    rateLimit: upstashLimit(theirs, { cost: 2, ...PATIENT }),
  });
  const kept = [];
  const response = await guard(new Request("https://shop.example/"), () => new Response(), {
    waitUntil: (work) => kept.push(work),
  });
  expect(response.headers.get("ratelimit")).toContain("r=1");
  expect(kept).toHaveLength(1);
  await kept[0];
  expect(await redis.server.command("KEYS", `${theirs.prefix}:events:*`)).toHaveLength(1);
});

it("asks for the numbers of a limiter that does not reveal them", () => {
  const opaque = { limit: async () => ({}) };
  expect(() => upstashLimit(opaque)).toThrow("limit and window must be given");
  expect(upstashLimit(opaque, { limit: 5, window: "1m" }).name).toBe("5-in-60s-upstash");
});
