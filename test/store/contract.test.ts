import { describe, expect, it } from "vitest";
import { newScope, onBothStores } from "../support/stores.ts";
import { skip, useFakeTime } from "../support/time.ts";

useFakeTime();

onBothStores((makeStore) => {
  function setUp() {
    const store = makeStore();
    const scope = newScope();
    const claim = (more) => ({
      key: `${store.prefix}:r`,
      fingerprint: "1.f",
      leaseMs: 10_000,
      ttlMs: 60_000,
      rerun: false,
      ...more,
    });
    const check = (name, more = {}) => {
      const { limit = 2 } = more;
      const key = `${store.prefix}:${name}`;
      return {
        key,
        id: "",
        algorithm: "sliding",
        limit,
        burst: limit,
        windowMs: 60_000,
        cost: 1,
        dryRun: false,
        countReplays: false,
        ...more,
      };
    };
    const admit = (token, checks = [], more = {}) =>
      store.admit({ token, checks, claim: claim(more) }, scope);
    return {
      store,
      check,
      admit,
      verdict: async (token, more) => (await admit(token, [], more)).verdict,
      ask: (token, ...checks) => store.admit({ token, checks }, scope),
      renew: (token, extraMs = 0) => store.renew({ token, checks: [], claim: claim() }, extraMs, scope),
      settle: (token, payload, attempt = 1) => store.settle(token, claim(), attempt, payload, scope),
      release: (token) => store.release({ token, checks: [], claim: claim() }, scope),
      inspect: (resolution) => store.inspect(claim().key, resolution, scope),
      scope,
    };
  }

  describe("claims", () => {
    it("dates a claim's charge by its first call, through a repeat and a renewal", async () => {
      const { admit, check, renew, release } = setUp();
      const checks = [check("a")];
      const { at } = await admit("a", checks);
      skip(100);
      await renew("a");
      expect(await admit("a", checks)).toMatchObject({ at: at + 100, chargedAt: at });
      expect([await release("b"), await release("a"), await release("a")]).toEqual([
        undefined,
        at,
        undefined,
      ]);
    });

    it("gives a key to its first caller, and the result to later ones", async () => {
      const { verdict, settle } = setUp();
      expect(await verdict("a")).toEqual({ kind: "admitted", attempt: 1 });
      expect(await verdict("b")).toEqual({ kind: "running" });
      expect(await verdict("b", { fingerprint: "1.g" })).toEqual({ kind: "mismatch", fingerprint: "1.f" });
      expect(await settle("a", "result")).toBe(true);
      expect(await verdict("b")).toEqual({ kind: "finished", payload: "result" });
    });

    it.each([
      "",
      "a|b|c",
      "[1,2]",
      "9007199254740993",
      '\u0000\n\\"é😀\uFEFF',
      "%s %d ]]",
      "x".repeat(2 ** 20),
    ])("keeps payload %# as it is", async (payload) => {
      const { verdict, settle } = setUp();
      await verdict("a");
      await settle("a", payload);
      expect(await verdict("b")).toEqual({ kind: "finished", payload });
    });

    it("recognises a repeated claim, and charges it once", async () => {
      const { admit, check } = setUp();
      const only = check("c", { limit: 1 });
      await admit("a", [only]);
      expect(await admit("a", [only])).toMatchObject({
        verdict: { kind: "admitted" },
        decisions: [{ allowed: true, remaining: 0 }],
      });
    });

    it("ends a lease on the millisecond, unless it is renewed", async () => {
      const { verdict, renew } = setUp();
      await verdict("a");
      skip(9000);
      expect(await renew("a")).toBe(true);
      skip(9999);
      expect(await verdict("b")).toEqual({ kind: "running" });
      skip(1);
      expect(await verdict("b")).toEqual({ kind: "abandoned" });
    });

    it("can stretch a lease", async () => {
      const { verdict, renew } = setUp();
      await verdict("a");
      await renew("a", 90_000);
      skip(99_999);
      expect(await verdict("b")).toEqual({ kind: "running" });
    });

    it("lets a late save turn an unknown outcome into the result", async () => {
      const { verdict, settle } = setUp();
      await verdict("a");
      skip(10_000);
      expect(await verdict("b")).toEqual({ kind: "abandoned" });
      expect(await settle("a", "late")).toBe(true);
      expect(await verdict("b")).toEqual({ kind: "finished", payload: "late" });
    });

    it("lets a stale owner change nothing", async () => {
      const { verdict, settle, renew, release } = setUp();
      await verdict("a");
      skip(10_000);
      expect(await verdict("b", { rerun: true })).toEqual({ kind: "admitted", attempt: 2 });
      expect([await renew("a"), await settle("a", "stale")]).toEqual([false, false]);
      await release("a");
      expect(await verdict("c")).toEqual({ kind: "running" });
      await settle("b", "second", 2);
      expect(await settle("a", "stale")).toBe(false);
      expect(await verdict("c")).toEqual({ kind: "finished", payload: "second" });
    });

    it("restores the abandoned record, owner and all, when a rerun is released", async () => {
      const { verdict, settle, release, renew, inspect } = setUp();
      await verdict("a");
      skip(10_000);
      await verdict("b", { rerun: true });
      await renew("b");
      await release("b");
      expect(await inspect()).toMatchObject({ state: "abandoned", attempt: 1 });
      expect(await settle("a", "late")).toBe(true);
    });

    it("bars a released token from claiming or renewing, even where there was no record", async () => {
      const { verdict, release, renew, inspect } = setUp();
      await release("a");
      expect(await verdict("a")).toEqual({ kind: "released" });
      expect(await renew("a")).toBe(false);
      expect((await inspect()).state).toBe("absent");
      expect(await verdict("b")).toEqual({ kind: "admitted", attempt: 1 });
    });

    it("keeps a result against a late renewal, save or release by its own owner", async () => {
      const { verdict, settle, renew, release } = setUp();
      await verdict("a");
      await settle("a", "first");
      await Promise.all([renew("a"), settle("a", "again"), release("a")]);
      expect(await verdict("b")).toEqual({ kind: "finished", payload: "first" });
    });

    it("brings back no claim by a renewal, but saves a result whose record has gone", async () => {
      const { verdict, settle, renew, inspect } = setUp();
      expect([await renew("a"), (await inspect()).state]).toEqual([true, "absent"]);
      expect(await settle("a", "late")).toBe(true);
      expect(await verdict("b")).toEqual({ kind: "finished", payload: "late" });
    });

    it("keeps a result for the ttl from its save, and a claim for the ttl too", async () => {
      const { verdict, settle } = setUp();
      await verdict("a");
      skip(59_999);
      expect((await verdict("b")).kind).toBe("abandoned");
      await settle("a", "result");
      skip(59_999);
      expect((await verdict("b")).kind).toBe("finished");
      skip(1);
      expect(await verdict("b")).toEqual({ kind: "admitted", attempt: 1 });
    });

    it("resolves a record only from the states that are named", async () => {
      const { verdict, inspect, settle } = setUp();
      const resolution = { from: ["abandoned"], payload: "by hand", ttlMs: 60_000 };
      await verdict("a");
      expect((await inspect(resolution)).state).toBe("running");
      skip(10_000);
      expect((await inspect(resolution)).state).toBe("abandoned");
      expect(await settle("a", "late")).toBe(false);
      expect(await inspect()).toEqual({
        state: "finished",
        fingerprint: "1.f",
        attempt: 1,
        payload: "by hand",
      });
    });
  });

  describe("checks", () => {
    it("charges nothing and claims nothing when one check refuses", async () => {
      const { ask, admit, check, inspect } = setUp();
      const [wide, narrow] = [check("wide", { limit: 5 }), check("narrow", { limit: 1 })];
      await ask("", narrow);
      const { verdict, decisions } = await admit("a", [wide, narrow]);
      expect(verdict).toEqual({ kind: "limited" });
      expect(decisions).toEqual([
        { allowed: true, limit: 5, remaining: 5, resetMs: 0, retryAfterMs: 0 },
        { allowed: false, limit: 1, remaining: 0, resetMs: 60_000, retryAfterMs: 60_000 },
      ]);
      expect((await inspect()).state).toBe("absent");
    });

    it("charges a replay or a conflict only under countReplays", async () => {
      const { admit, check } = setUp();
      const checks = [check("plain", { limit: 1 }), check("all", { countReplays: true })];
      await admit("a", checks);
      expect(await admit("b", checks)).toMatchObject({
        verdict: { kind: "running" },
        decisions: [{ allowed: true }, { allowed: true, remaining: 0 }],
      });
      expect((await admit("c", checks)).verdict).toEqual({ kind: "limited" });
    });

    it("holds a permit until it is released or its lease ends", async () => {
      const { ask, check, store, scope } = setUp();
      const checks = [check("permits", { algorithm: "concurrency", limit: 1, windowMs: 10_000 })];
      const kind = async (token) => (await ask(token, ...checks)).verdict.kind;
      expect([await kind("a"), await kind("b")]).toEqual(["admitted", "limited"]);
      await store.release({ token: "a", checks }, scope);
      expect(await kind("b")).toBe("admitted");
      skip(9000);
      await store.renew({ token: "b", checks }, 0, scope);
      await store.renew({ token: "a", checks }, 5000, scope);
      skip(9999);
      expect(await kind("c")).toBe("limited");
      skip(1);
      expect(await kind("c")).toBe("admitted");
    });

    it.each(["sliding", "bucket", "fixed"])(
      "counts %s exactly at the largest limit and window",
      async (algorithm) => {
        const { ask, check } = setUp();
        const big = (cost) => check("big", { algorithm, limit: 1e12, windowMs: 30 * 86_400_000, cost });
        expect((await ask("", big(1e12 - 1))).decisions[0]).toMatchObject({ allowed: true, remaining: 1 });
        expect((await ask("", big(2))).decisions[0].allowed).toBe(false);
        expect((await ask("", big(1))).decisions[0]).toMatchObject({ allowed: true, remaining: 0 });
      },
    );
  });
});
