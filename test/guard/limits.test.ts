import { createLimiter, memoryStore } from "edgeward";
import { rateLimit } from "edgeward/hono";
import { Hono } from "hono";
import { describe, expect, it } from "vitest";
import { clientOf, from, guarded, outcome, user } from "../support/app.ts";
import { onBothStores } from "../support/stores.ts";
import { advance, gate, START, skip, useFakeTime } from "../support/time.ts";

useFakeTime();

const ALGORITHMS = ["sliding", "bucket", "fixed"];
const cost = (c) => Number(c.req.header("x-cost") ?? 1);
const costing = (amount) => ({ headers: { "x-cost": amount } });

async function statuses(api, ...requests) {
  const all = [];
  for (const request of requests) all.push((await api.get(request)).status);
  return all;
}

onBothStores((makeStore, kind) => {
  const limited = (rateLimit, more = {}, handler = undefined) =>
    guarded({ store: makeStore(), rateLimit, ...more }, handler);

  describe("algorithms", () => {
    it.each(ALGORITHMS)(
      "%s: with a limit of 10, costs of 8, 5 and 1 are allowed, refused and allowed",
      async (algorithm) => {
        const api = limited({ algorithm, limit: 10, window: "1m", cost });
        expect(await statuses(api, costing(8), costing(5), costing(1))).toEqual([201, 429, 201]);
      },
    );

    it("sliding: refuses the second of two requests either side of the minute", async () => {
      const api = limited({ limit: 1, window: "1m" });
      skip(59_999);
      await api.get();
      skip(2);
      expect(await outcome(api.get())).toBe("429 rate-limited");
    });

    it.each([
      [1500, "2"],
      [2000, "2"],
      [2001, "3"],
      [1, "1"],
    ])("gives a true wait of %i ms as Retry-After %s", async (waitMs, seconds) => {
      const api = limited({ limit: 1, window: "1m" });
      await api.get();
      skip(60_000 - waitMs);
      expect((await api.get()).headers.get("retry-after")).toBe(seconds);
    });

    it("bucket: holds its burst, and refills at the limit", async () => {
      const api = limited({ algorithm: "bucket", limit: 6, window: "1m", burst: 2 });
      expect(await statuses(api, {}, {}, {})).toEqual([201, 201, 429]);
      expect((await api.get()).headers.get("retry-after")).toBe("10");
      skip(10_000);
      expect(await statuses(api, {}, {})).toEqual([201, 429]);
    });

    it("fixed: starts again at midnight UTC", async () => {
      const api = limited({ algorithm: "fixed", limit: 1, window: "1d" });
      skip(86_400_000 - 5000);
      await api.get();
      expect((await api.get()).headers.get("retry-after")).toBe("5");
      skip(5000);
      expect(await outcome(api.get())).toBe("201");
    });

    it.each(ALGORITHMS)("%s: refuses a cost that can never fit, with no Retry-After", async (algorithm) => {
      const response = await limited({ algorithm, limit: 10, window: "1m", cost }).get(costing(11));
      expect([await outcome(response), response.headers.has("retry-after")]).toEqual([
        "429 rate-limited",
        false,
      ]);
    });

    // Each pace is over a thousand round trips on Redis, where the properties already hold it to memory.
    it.each(kind === "memory" ? [0, 7, 350, 590] : [7])(
      "gives a client that obeys Retry-After 95 of its 100 a minute, pausing %i ms",
      async (pauseMs) => {
        const api = limited({ limit: 100, window: "1m" });
        skip(12_345);
        while (Date.now() < START + 12_345 + 600_000)
          skip(Number((await api.get()).headers.get("retry-after")) * 1000 || pauseMs);
        expect(api.runs).toBeGreaterThanOrEqual(950);
        expect(api.runs).toBeLessThanOrEqual(1000);
      },
    );
  });

  describe("concurrency", () => {
    async function full(policy, more) {
      const running = gate();
      const api = limited({ concurrency: 1, ...policy }, more, (c, run) =>
        run === 1 ? running.pass().then(() => Promise.reject(new Error())) : c.text(""),
      );
      const first = api.get();
      await running.reached;
      return { api, first, finish: running.open };
    }

    it("holds a place for as long as the request runs, and frees it on an error too", async () => {
      const { api, first, finish } = await full();
      await advance(25_000, 2000);
      const refusal = await api.get();
      expect([await outcome(refusal), refusal.headers.get("retry-after")]).toEqual(["429 rate-limited", "1"]);
      expect(await outcome(api.get({ user: "bob" }))).toBe("200");
      finish();
      await first;
      expect(await outcome(api.get())).toBe("200");
    });

    it("frees a crashed request's place with its lease", async () => {
      const { api } = await full({ lease: "2s" });
      skip(2000);
      expect(await outcome(api.get())).toBe("200");
    });

    it("keeps the place of work that goes on after its 504", async () => {
      const { api, finish } = await full({}, { timeout: "1s" });
      await advance(1000);
      expect(await outcome(api.get())).toBe("429 rate-limited");
      finish();
      await advance(1);
      expect(await outcome(api.get())).toBe("200");
    });

    it("sheds load with a 503 when a global limit is full", async () => {
      const refusal = await (await full({ scope: "global" })).api.get({ user: "bob" });
      expect([await outcome(refusal), refusal.headers.get("retry-after")]).toEqual(["503 overloaded", "1"]);
    });
  });

  describe("policies", () => {
    it("are decided together: a refusal charges none, names those at fault, and gives the longest wait", async () => {
      const api = limited([
        { name: "second", limit: 1, window: "1s" },
        { name: "hour", limit: 2, window: "1h" },
      ]);
      expect(await statuses(api, {}, {}, {})).toEqual([201, 429, 429]);
      skip(1000);
      await api.get();
      const refusal = await api.get();
      expect(refusal.headers.get("retry-after")).toBe("3600");
      expect(await refusal.json()).toEqual({
        type: "https://iana.org/assignments/http-problem-types#quota-exceeded",
        title: "Rate limited",
        status: 429,
        detail: "Too many requests.",
        code: "rate-limited",
        "violated-policies": ["second", "hour"],
      });
    });

    it("replay the last payment of a quota, and claim no key when they refuse", async () => {
      const api = limited({ limit: 1, window: "1m" }, { idempotency: true });
      await api.post();
      skip(30_000);
      const replay = await api.post();
      expect([await outcome(replay), replay.headers.get("ratelimit")]).toEqual([
        "201 replayed",
        '"1-in-60s";r=0;t=30',
      ]);
      expect(await outcome(api.post({ key: "k2" }))).toBe("429 rate-limited");
      skip(30_000);
      expect(await outcome(api.post({ key: "k2" }))).toBe("201");
    });

    it("refuse a replay under countReplays", async () => {
      const api = limited({ limit: 2, window: "1m", countReplays: true }, { idempotency: true });
      expect([await outcome(api.post()), await outcome(api.post()), await outcome(api.post())]).toEqual([
        "201",
        "201 replayed",
        "429 rate-limited",
      ]);
    });

    it("count by user, by address or for everyone", async () => {
      const [here, there] = [from("203.0.113.1"), from("203.0.113.2")];
      const callers = [
        { env: here },
        { user: "bob", env: here },
        { env: there },
        { user: null, env: here },
        { user: "203.0.113.1", env: here },
      ];
      const under = (scope) => statuses(limited({ limit: 1, window: "1m", scope }), ...callers);
      expect(await under("user")).toEqual([201, 201, 429, 201, 201]);
      expect(await under("ip")).toEqual([201, 429, 201, 429, 429]);
      expect(await under("global")).toEqual([201, 429, 429, 429, 429]);
    });

    it.each(ALGORITHMS)(
      "%s: can be chosen for each request, and a named one keeps its count when the plan changes",
      async (algorithm) => {
        const api = limited(
          async (c) =>
            c.req.header("x-plan") && {
              name: "plan",
              algorithm,
              limit: Number(c.req.header("x-plan")),
              window: "1m",
            },
        );
        const [free, pro] = [{ headers: { "x-plan": "2" } }, { headers: { "x-plan": "3" } }];
        expect(await statuses(api, free, free, free, pro, pro, free, {})).toEqual([
          201, 201, 429, 201, 429, 429, 201,
        ]);
      },
    );

    it("share a counter across routes only if unnamed and equal, and charge it once a request", async () => {
      const store = makeStore();
      const per = (limit, more = {}) => rateLimit({ store, user, limit, window: "1m", ...more });
      const app = new Hono()
        .use("/a", per(9), per(9))
        .use("/b", per(9), per(9, { cost: 3 }))
        .use("/c", per(8))
        .use("/d", per(9, { name: "d" }));
      app.use("/e", rateLimit({ store, user, policy: Array(2).fill({ limit: 9, window: "1m" }) }));
      const { get } = clientOf(
        app.get("*", (c) => c.json(c.var.guard.rateLimit.map(({ remaining }) => remaining))),
      );
      const left = [];
      for (const path of ["/a", "/b", "/c", "/d", "/e"]) left.push(await (await get({ path })).json());
      expect(left).toEqual([[8], [5], [7], [8], [4]]);
    });

    it("are each charged when equal ones are in different stores", async () => {
      const policy = { limit: 9, window: "1m" };
      const store = makeStore();
      const inFront = rateLimit({ store: memoryStore({ prefix: store.prefix }), user, ...policy });
      await guarded({ store, rateLimit: policy }, undefined, [inFront]).get();
      expect((await createLimiter({ store, policy }).peek("alice")).remaining).toBe(8);
    });

    it("report, but neither refuse nor show, under dryRun", async () => {
      const api = limited({ limit: 1, window: "1m", dryRun: true });
      await api.get();
      const second = await api.get();
      expect([second.status, second.headers.has("ratelimit")]).toEqual([201, false]);
      expect(api.eventsOf("admitted")[1].decisions).toMatchObject([
        { allowed: false, dryRun: true, retryAfterMs: 60_000 },
      ]);
    });

    it.each(ALGORITHMS)(
      "%s: count only failed logins, and let no burst of guesses past",
      async (algorithm) => {
        const policy = { algorithm, limit: 2, window: "1m", countIf: (response) => response.status === 401 };
        const api = limited(policy, {}, (c) => c.text("", c.req.header("x-password") ? 200 : 401));
        const right = { headers: { "x-password": "right" } };
        expect(await statuses(api, right, right, right)).toEqual([200, 200, 200]);
        const guesses = await Promise.all(Array.from({ length: 10 }, () => api.get()));
        expect(guesses.filter(({ status }) => status === 401)).toHaveLength(2);
        expect(await statuses(api, right)).toEqual([429]);
      },
    );

    it("lets each countIf read a clone of a response that is being stored", async () => {
      const countIf = async (response) => !(await response.clone().json()).run;
      const api = limited(
        ["1m", "1d"].map((window) => ({ limit: 1, window, countIf })),
        { idempotency: true },
      );
      for (const key of ["a", "b", "c"]) expect(await outcome(api.post({ key }))).toBe("201");
      expect([await outcome(api.post({ key: "a" })), api.eventsOf("warning")]).toEqual(["201 replayed", []]);
    });

    it("refuses for a policy whose name and window another algorithm shares", async () => {
      const plan = { name: "plan", window: "1m" };
      const api = limited([
        { ...plan, limit: 1 },
        { ...plan, algorithm: "bucket", limit: 100 },
      ]);
      await api.get();
      const refusal = await api.get();
      expect([await outcome(refusal), refusal.headers.get("retry-after")]).toEqual([
        "429 rate-limited",
        "60",
      ]);
    });
  });

  describe.each(ALGORITHMS)("createLimiter with %s", (algorithm) => {
    const limiter = (store = makeStore()) =>
      createLimiter({ store, policy: { algorithm, limit: 3, window: "1m" } });

    it("checks, peeks, refunds and resets", async () => {
      const { check, peek, refund, reset } = limiter();
      expect(await peek("u")).toEqual({ allowed: true, limit: 3, remaining: 3, resetMs: 0, retryAfterMs: 0 });
      expect(await check("u", { cost: 3 })).toEqual({
        allowed: true,
        limit: 3,
        remaining: 0,
        resetMs: 60_000,
        retryAfterMs: 0,
      });
      expect((await check("u", { cost: 4 })).retryAfterMs).toBe(Infinity);
      await refund("u", 2);
      expect(await peek("u")).toMatchObject({ allowed: true, remaining: 2 });
      await reset("u");
      expect((await peek("u")).remaining).toBe(3);
    });

    it("gives no extra quota for a refund that comes after the window has ended", async () => {
      const { check, peek, refund } = limiter();
      const old = await check("u", { cost: 2 });
      skip(60_000);
      await refund("u", 2);
      expect((await check("u", { cost: 3 })).remaining).toBe(0);
      await refund("u", 2, old);
      expect(await peek("u")).toMatchObject({ allowed: false, remaining: 0 });
      await refund("u", 99);
      expect((await peek("u")).remaining).toBe(3);
    });

    it("has the counter that the guard has", async () => {
      const store = makeStore();
      const api = guarded({ store, rateLimit: { algorithm, limit: 3, window: "1m" } });
      await limiter(store).check("alice", { cost: 3 });
      expect(await outcome(api.get())).toBe("429 rate-limited");
      await limiter(store).reset("alice");
      expect(await outcome(api.get())).toBe("201");
    });
  });
});
