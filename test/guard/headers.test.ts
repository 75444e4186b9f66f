import { memoryStore } from "edgeward";
import { rateLimit, retryAfter } from "edgeward/hono";
import { cors } from "hono/cors";
import { describe, expect, it } from "vitest";
import { from, guarded, outcome, user } from "../support/app.ts";
import { onBothStores } from "../support/stores.ts";
import { START, skip, useFakeTime } from "../support/time.ts";

useFakeTime();

const limited = (options, handler = undefined, before = []) =>
  guarded({ store: memoryStore(), rateLimit: { limit: 1, window: "1m" }, ...options }, handler, before);
const fieldsOf = (response) =>
  Object.fromEntries([...response.headers].filter(([name]) => /ratelimit|retry/.test(name)));

describe("RateLimit fields", () => {
  const policies = [
    { name: "day", limit: 100, window: "1d" },
    { name: 'a "b"', limit: 10, window: "1m", cost: 2 },
    { name: "open", concurrency: 50 },
  ];
  const policy = '"day";q=100;w=86400, "a \\"b\\"";q=10;w=60, "open";q=50;qu="concurrent-requests"';

  it.each([
    [
      undefined,
      { "ratelimit-policy": policy, ratelimit: '"day";r=99;t=86400, "a \\"b\\"";r=8;t=60, "open";r=49' },
    ],
    [
      "draft-12",
      { "ratelimit-policy": policy, ratelimit: '"day";a=99;w=86400, "a \\"b\\"";a=8;w=60;c=2, "open";a=49' },
    ],
    [
      "draft-6",
      {
        "ratelimit-policy": "100;w=86400, 10;w=60",
        "ratelimit-limit": "10",
        "ratelimit-remaining": "8",
        "ratelimit-reset": "60",
      },
    ],
    [
      "legacy",
      {
        "x-ratelimit-limit": "10",
        "x-ratelimit-remaining": "8",
        "x-ratelimit-reset": `${START / 1000 + 60}`,
      },
    ],
    [false, {}],
  ])("in dialect %s", async (headers, expected) => {
    expect(fieldsOf(await limited({ rateLimit: policies, headers }).get())).toEqual(expected);
  });

  it("name no time later than Retry-After in a refusal", async () => {
    const api = limited({
      rateLimit: [{ name: "a", limit: 2, window: "1m" }, policies[0]],
      headers: ["draft-8", "legacy"],
    });
    await api.get();
    skip(40_000);
    await api.get();
    expect(fieldsOf(await api.get())).toMatchObject({
      "retry-after": "20",
      ratelimit: '"a";r=0;t=20, "day";r=98;t=20',
      "x-ratelimit-reset": `${START / 1000 + 60}`,
    });
  });

  it("list the policies of nested middleware, except one that hides its own", async () => {
    const outer = (more) => rateLimit({ store: memoryStore(), user, limit: 5, window: "1s", ...more });
    expect((await limited({}, undefined, [outer()]).get()).headers.get("ratelimit")).toBe(
      '"5-in-1s";r=4;t=1, "1-in-60s";r=0;t=60',
    );
    expect((await limited({ headers: false }, undefined, [outer()]).get()).headers.get("ratelimit")).toBe(
      '"5-in-1s";r=4;t=1',
    );
  });

  it("are exposed to a page beside the app's own, and only for a request with an Origin", async () => {
    const api = limited({}, undefined, [cors({ exposeHeaders: ["X-Mine", "ratelimit"] })]);
    const exposed = async (headers) =>
      (await api.get({ headers })).headers.get("access-control-expose-headers");
    expect(await exposed({})).toBe("X-Mine,ratelimit");
    expect(await exposed({ origin: "https://shop.example" })).toBe(
      "X-Mine,ratelimit, Retry-After, RateLimit-Policy",
    );
  });
});

describe("refusals", () => {
  it("can be the user's own, and keep our fields", async () => {
    const api = limited({ onRefused: (refusal, c) => c.json({ slow: refusal.retryAfterMs }, 429) });
    await api.get();
    const refusal = await api.get();
    expect([await refusal.json(), fieldsOf(refusal)]).toMatchObject([
      { slow: 60_000 },
      { "retry-after": "60", ratelimit: '"1-in-60s";r=0;t=60' },
    ]);
  });

  it("are ours when onRefused throws", async () => {
    const api = limited({ onRefused: () => Promise.reject(new Error("bug")) });
    await api.get();
    expect([await outcome(api.get()), api.eventsOf("warning")[0].code]).toEqual([
      "429 rate-limited",
      "callback-failed",
    ]);
  });

  it("tell SDKs whether to retry, if that is asked for", async () => {
    const api = limited({ idempotency: true, shouldRetryHeaders: true });
    const advice = async (pending) =>
      ["stripe-should-retry", "x-should-retry"]
        .map((await pending).headers.get, (await pending).headers)
        .join();
    const all = [
      await advice(api.post()),
      await advice(api.post()),
      await advice(api.post({ json: 1 })),
      await advice(api.get()),
    ];
    expect(all).toEqual([",", "false,false", "false,false", "true,true"]);
  });
});

describe("retryAfter()", () => {
  const wait = async (handler, options = {}, more = {}) =>
    (await guarded(more, handler, [retryAfter(options)]).get()).headers.get("retry-after");

  it("adds a jittered wait to a handler's own 429 or 503", async () => {
    expect(await wait((c) => c.text("", 429), { random: () => 0 })).toBe("1");
    expect(await wait((c) => c.text("", 503), { random: () => 0.999 })).toBe("5");
    expect(await wait((c) => c.text("", 503), { after: "30s", jitter: 0 })).toBe("30");
    expect(await wait(() => Response.redirect("https://a.example/"), { statuses: [302], jitter: 0 })).toBe(
      "1",
    );
  });

  it("leaves other statuses, a wait that is there, and a cost that never fits", async () => {
    expect(await wait((c) => c.text("", 500))).toBeNull();
    expect(await wait((c) => c.text("", 503, { "retry-after": "120" }))).toBe("120");
    expect(
      await wait(undefined, {}, { store: memoryStore(), rateLimit: { limit: 1, window: "1m", cost: 2 } }),
    ).toBeNull();
  });
});

describe("client addresses", () =>
  onBothStores((makeStore) => {
    const PROXY = "10.0.0.1";
    /** Whether the second caller is counted as the first. Each is a peer's address and an X-Forwarded-For. */
    async function isOneClient(trustProxy, ...callers) {
      const api = limited({ store: makeStore(), trustProxy });
      for (const [peer, forwarded] of callers)
        await api.get({
          user: null,
          env: from(peer),
          headers: forwarded ? { "x-forwarded-for": forwarded, "cf-connecting-ip": forwarded } : {},
        });
      return api.runs === 1;
    }

    it.each([
      ["a forwarded port is ignored", true, 1, [PROXY, "203.0.113.7:5001"], [PROXY, "203.0.113.7:5002"]],
      ["so is one after brackets", true, 1, [PROXY, "[2001:db8::1]:443"], [PROXY, "2001:db8::1"]],
      ["mapped IPv4 addresses are two clients", false, 0, ["::ffff:203.0.113.7"], ["::ffff:203.0.113.8"]],
      ["one /56 is one client", true, 0, ["2001:db8:0:1200::1"], ["2001:db8:0:12ff::2"]],
      ["the next /56 is another", false, 0, ["2001:db8:0:12ff::1"], ["2001:db8:0:1300::1"]],
      ["a made-up header is ignored", true, undefined, [PROXY, "203.0.113.7"], [PROXY, "203.0.113.8"]],
      ["a trusted proxy's header is believed", false, 1, [PROXY, "203.0.113.7"], [PROXY, "203.0.113.8"]],
      [
        "what the client put before it is not",
        true,
        1,
        [PROXY, "1.1.1.1, 203.0.113.7"],
        [PROXY, "2.2.2.2, 203.0.113.7"],
      ],
      [
        "two hops reach further",
        false,
        2,
        [PROXY, "203.0.113.7, 10.0.0.2"],
        [PROXY, "203.0.113.8, 10.0.0.2"],
      ],
      [
        "ranges skip each proxy",
        false,
        ["10.0.0.0/8", "fd00::/7"],
        [`::ffff:${PROXY}`, "203.0.113.7, fd00::1"],
        [PROXY, "203.0.113.8, 10.9.9.9"],
      ],
      [
        "a peer outside the ranges is the client",
        true,
        ["10.0.0.0/31"],
        ["10.0.0.2", "203.0.113.7"],
        ["10.0.0.2", "203.0.113.8"],
      ],
      ["nonsense counts against the proxy", true, 1, [PROXY, "unknown"], [PROXY, "<script>"]],
    ])("%s", async (_name, expected, trustProxy, first, second) => {
      expect(await isOneClient(trustProxy, first, second)).toBe(expected);
    });

    it("with no user and no address, callers share a bucket and a warning says so once", async () => {
      const api = limited({ store: makeStore() });
      expect([await outcome(api.get({ user: null })), await outcome(api.get({ user: "" }))]).toEqual([
        "201",
        "429 rate-limited",
      ]);
      expect(api.eventsOf("warning").map(({ code }) => code)).toEqual(["no-caller"]);
    });
  }));

it("leaves no caller's cookie on a response that onRefused gives out twice", async () => {
  const refusal = new Response(null, { status: 400 });
  const session = (c, next) => c.header("Set-Cookie", `sid=${c.req.header("x-user")}`) ?? next();
  const options = { store: memoryStore(), idempotency: { required: true }, onRefused: () => refusal };
  const api = guarded(options, undefined, [session]);
  await api.post({ key: null });
  expect((await api.post({ key: null, user: "bob" })).headers.getSetCookie()).toEqual(["sid=bob"]);
});
