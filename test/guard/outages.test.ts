import { redisStore } from "edgeward/redis";
import { afterEach, describe, expect, it, vi } from "vitest";
import { guarded, outcome } from "../support/app.ts";
import { calls, useRedis } from "../support/stores.ts";
import { gate, idle, START, tracked, until, useFakeTime } from "../support/time.ts";

const redis = useRedis();
const rateLimit = { limit: 2, window: "1h" };
afterEach(() => vi.restoreAllMocks());

async function warm(options = {}, storeOptions = {}, on = redis) {
  const api = guarded({
    store: tracked(on.store(storeOptions)),
    rateLimit,
    idempotency: true,
    ...options,
  });
  await api.post({ user: "warm-up" });
  api.runs = 0;
  on.server.resetCounts();
  return api;
}

describe("a failing store", () => {
  // Releases go on being retried after these tests, and must not be counted by later ones.
  const sick = useRedis();
  const warmOnSick = (options = {}) => warm(options, {}, sick);
  const failing = (status, body) => ({ kind: "fail", status, body });

  it.each([
    ["a 500", { kind: "fail" }, "rejected", "injected failure"],
    [
      "a 200 with an error",
      failing(200, '{"error":"ERR database has been suspended"}'),
      "quota",
      "suspended",
    ],
    [
      "a quota error",
      failing(400, '{"error":"ERR max requests limit exceeded. Limit: 500000"}'),
      "quota",
      "Limit: 500000",
    ],
    [
      "a 401",
      failing(401, '{"error":"WRONGPASS invalid or missing auth token"}'),
      "unauthorized",
      "refused the token",
    ],
    ["HTML", failing(200, "<html>secret</html>"), "malformed", "Is the URL right?"],
    ["a gateway's page", failing(502, "<html>secret</html>"), "malformed", "Is the URL right?"],
    ["another API's error", failing(404, '{"message":"secret"}'), "malformed", "Is the URL right?"],
    ["a null", failing(200, "null"), "malformed", "Is the URL right?"],
    ["a null result", failing(200, '[{"result":null}]'), "malformed", "Is the URL right?"],
    [
      "an object for a detail",
      failing(200, '[{"result":["admitted",{},1,1,"",1,1,0]}]'),
      "malformed",
      "Is the URL right?",
    ],
    ["a short result", failing(200, '[{"result":["admitted"]}]'), "malformed", "Is the URL right?"],
    [
      "an error that quotes arguments",
      failing(200, '[{"error":"ERR unknown command, with args beginning with: secret"}]'),
      "rejected",
      "unknown command",
    ],
  ])(
    "answering with %s leads to the failure policy, and to an event that names the cause",
    async (_name, fault, reason, words) => {
      const api = await warmOnSick();
      sick.server.inject(fault);
      expect([await outcome(api.get()), await outcome(api.get()), await outcome(api.get())]).toEqual([
        "201",
        "201",
        "429 rate-limited",
      ]);
      const keyed = await api.post();
      expect([await outcome(keyed), keyed.headers.get("retry-after"), api.runs]).toEqual([
        "503 store-unavailable",
        "2",
        2,
      ]);
      expect(api.eventsOf("store-error").find(({ operation }) => operation === "admit")).toMatchObject({
        reason,
        message: expect.stringContaining(words),
      });
      expect(JSON.stringify(api.events)).not.toMatch(new RegExp(`secret|EVAL|${sick.server.token}`));
      await idle();
    },
  );

  it.each([
    ["allow", ["201", "201", "201"]],
    ["deny", Array(3).fill("503 store-unavailable")],
  ])("follows onStoreError %s", async (onStoreError, expected) => {
    const api = await warmOnSick({ onStoreError });
    sick.server.inject({ kind: "fail" });
    expect([await outcome(api.get()), await outcome(api.get()), await outcome(api.get())]).toEqual(expected);
  });

  it("denies nothing for a dry run", async () => {
    const api = await warmOnSick({ onStoreError: "deny", rateLimit: { ...rateLimit, dryRun: true } });
    sick.server.inject({ kind: "fail" });
    expect(await outcome(api.get())).toBe("201");
  });

  it("frees a local permit when its request ends", async () => {
    const api = await warmOnSick({ rateLimit: { concurrency: 1 } });
    sick.server.inject({ kind: "fail", status: 401, body: '{"error":"Unauthorized"}' });
    expect([await outcome(api.get()), await outcome(api.get())]).toEqual(["201", "201"]);
  });

  it("with a wrong token and no onEvent, warns once and names the cause", async () => {
    const warn = vi.spyOn(console, "warn").mockImplementation(() => {});
    const api = guarded({
      store: sick.store({ token: "not-the-token" }),
      rateLimit,
      idempotency: true,
      onEvent: undefined,
    });
    expect([await outcome(api.get()), await outcome(api.post())]).toEqual(["201", "503 store-unavailable"]);
    expect(warn.mock.calls).toEqual([[expect.stringContaining("Redis refused the token")]]);
    expect(warn.mock.calls[0][0]).not.toContain("not-the-token");
  });

  it("that is not listening is named as unreachable", async () => {
    const { startLocalRedis } = await import("edgeward/testing");
    const stopped = await startLocalRedis();
    await stopped.close();
    const api = guarded({
      store: redisStore({ url: stopped.url, token: stopped.token, timeout: "1m" }),
      rateLimit,
    });
    expect(await outcome(api.get())).toBe("201");
    expect(api.eventsOf("store-error")[0]).toMatchObject({
      reason: "unreachable",
      message: expect.stringContaining("ECONNREFUSED"),
    });
  });
});

describe("a lost call", () => {
  it("to claim is sent again: the request succeeds, runs once and is charged once", async () => {
    const api = await warm();
    redis.server.inject({ kind: "drop", times: 1, when: calls.claim });
    const response = await api.post();
    expect([response.status, response.headers.get("ratelimit"), api.runs]).toEqual([
      201,
      expect.stringContaining("r=1"),
      1,
    ]);
    expect(redis.server.counts.roundTrips).toBe(3);
  });

  it("to check a limit is never sent again", async () => {
    const api = await warm();
    redis.server.inject({ kind: "drop", times: 1 });
    await api.get();
    expect(redis.server.counts.roundTrips).toBe(1);
    expect((await api.get()).headers.get("ratelimit")).toContain("r=0");
  });

  it.each([
    ["under countReplays", { rateLimit: { ...rateLimit, countReplays: true } }, 1],
    ["three times over", {}, 3],
  ])("to claim %s is a 503, and its claim is released", async (_name, options, times) => {
    const api = await warm(options);
    redis.server.inject({ kind: "drop", times, when: calls.claim });
    expect([await outcome(api.post()), api.runs]).toEqual(["503 store-unavailable", 0]);
    await until(() => redis.server.counts.roundTrips > times);
    await until(async () => (await outcome(api.post())) === "201");
    expect(api.runs).toBe(1);
  });

  it.each(["sliding", "bucket", "fixed"])("to claim gives its %s charge back, once", async (algorithm) => {
    const api = await warm({ rateLimit: { algorithm, limit: 2, window: "3650d" } });
    await api.get();
    redis.server.inject({ kind: "drop", times: 3, when: calls.claim });
    const background = [];
    const context = { waitUntil: (work) => background.push(work) };
    const headers = { "x-user": "alice", "idempotency-key": "k1" };
    const first = api.app.request("/pay", { method: "POST", headers }, {}, context);
    expect(await outcome(first)).toBe("503 store-unavailable");
    await Promise.all(background);
    expect([await outcome(api.post()), await outcome(api.get())]).toEqual(["201", "429 rate-limited"]);
  });

  it("to claim has its own charge refunded, and not one that was made before it was sent again", async () => {
    let now = START;
    const countIf = (_response, c) => c.req.method === "GET";
    const api = await warm({ rateLimit: { limit: 2, window: "1m", countIf } }, { now: () => now });
    const send = fetch;
    const lost = gate();
    vi.spyOn(globalThis, "fetch").mockImplementationOnce(async (...request) => {
      await send(...request);
      await lost.pass();
      throw new TypeError("fetch failed");
    });
    const uncounted = api.post();
    await lost.reached;
    now += 30_000;
    await api.get();
    lost.open();
    expect(await outcome(uncounted)).toBe("201");
    now += 31_000;
    expect([await outcome(api.get()), await outcome(api.get())]).toEqual(["201", "429 rate-limited"]);
  });

  it("to save, with one 500, leaves the client its 201 and the retry its replay", async () => {
    const api = await warm();
    redis.server.inject({ kind: "fail", times: 1, when: calls.save });
    expect([await outcome(api.post()), await outcome(api.post()), api.runs]).toEqual([
      "201",
      "201 replayed",
      1,
    ]);
  });

  it("to save is retried in the background until the store takes it", async () => {
    const api = await warm();
    const heal = redis.server.inject({ kind: "fail", when: calls.save });
    expect(await outcome(api.post())).toBe("201");
    expect([api.eventsOf("settled").at(-1).outcome, await outcome(api.post())]).toEqual([
      "unsaved",
      "409 idempotency-key-in-use",
    ]);
    heal();
    await until(async () => (await outcome(api.post())) === "201 replayed");
    expect(api.runs).toBe(1);
  });
});

describe("a hanging store", () => {
  useFakeTime();

  /** Sends a request, and gives its outcome and the fake time that it took. */
  async function timed(send) {
    const startedAt = Date.now();
    const trips = redis.server.counts.roundTrips;
    const ended = [];
    outcome(send()).then((result) => ended.push(result, Date.now() - startedAt));
    await until(() => ended.length > 0 || redis.server.counts.roundTrips > trips);
    while (ended.length === 0) await vi.advanceTimersByTimeAsync(50);
    return ended;
  }

  it("holds requests for its deadline, then for no time once the breaker opens, and recovers unaided", async () => {
    const api = await warm(
      { rateLimit: { limit: 100, window: "1h" }, idempotency: { lease: 30 } },
      { timeout: undefined, batch: false },
    );
    redis.server.inject({ kind: "hang" });
    for (let count = 0; count < 4; count++) expect(await timed(api.get)).toEqual(["201", 1000]);
    expect(await timed(api.post)).toEqual(["503 store-unavailable", 1000]);
    expect(api.eventsOf("store-error")[0]).toMatchObject({
      reason: "timeout",
      message: expect.stringContaining("1000 ms"),
    });

    // No fake time passes here, so a request that waited would never end.
    expect([await outcome(api.get()), await outcome(api.post()), api.runs]).toEqual([
      "201",
      "503 store-unavailable",
      5,
    ]);
    expect(api.eventsOf("store-error").at(-1).reason).toBe("circuit-open");

    await vi.advanceTimersByTimeAsync(2000);
    redis.server.heal();
    expect([await outcome(api.post({ key: "k2" })), await outcome(api.post({ key: "k2" }))]).toEqual([
      "201",
      "201 replayed",
    ]);
  });

  it("gets a claim again half-way to the deadline, in case only the reply was lost", async () => {
    const api = await warm({}, { timeout: undefined });
    redis.server.inject({ kind: "hang", times: 1 });
    const response = api.post();
    await until(() => redis.server.counts.roundTrips === 1);
    await vi.advanceTimersByTimeAsync(500);
    expect([await outcome(response), api.runs]).toEqual(["201", 1]);
  });
});

describe("onEvent", () => {
  it("reports every decision with its timing, and gets the context", async () => {
    const seen = [];
    const api = await warm({
      onEvent: (event, c) =>
        seen.push([event.type, event.code ?? event.outcome, event.elapsedMs >= 0, c.req.method]),
    });
    seen.length = 0;
    await api.post();
    await api.post();
    await api.get();
    await api.get();
    expect(seen).toEqual([
      ["admitted", undefined, true, "POST"],
      ["settled", "saved", true, "POST"],
      ["replayed", undefined, true, "POST"],
      ["admitted", undefined, true, "GET"],
      ["refused", "rate-limited", true, "GET"],
    ]);
  });

  it.each([
    ["throws", () => JSON.parse("")],
    ["rejects", () => Promise.reject(new Error("bug"))],
  ])("harms nothing when it %s", async (_name, onEvent) => {
    const warn = vi.spyOn(console, "warn").mockImplementation(() => {});
    const api = await warm({ onEvent });
    expect([await outcome(api.post()), await outcome(api.post())]).toEqual(["201", "201 replayed"]);
    expect(warn).toHaveBeenCalledOnce();
  });
});
