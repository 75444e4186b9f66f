/** A Redis that is up must not be taken for one that is down, and no caller's trouble may become another's. */
import { createLimiter, idempotencyRecords, memoryStore, runOnce } from "edgeward";
import { afterEach, describe, expect, it, vi } from "vitest";
import { guarded, outcome } from "../support/app.ts";
import { digestOnThisThread } from "../support/digest.ts";
import { seeded } from "../support/seeded.ts";
import { calls, useRedis } from "../support/stores.ts";
import { gate, until, useFakeTime } from "../support/time.ts";

const redis = useRedis();
afterEach(() => vi.restoreAllMocks());
const times = (count, action) => Promise.all(Array.from({ length: count }, (_, index) => action(index)));
const bytes = (size) => () => new Response(new Uint8Array(size).fill(0xfe), { status: 201 });
const trips = () => redis.server.counts.roundTrips;
const realTurn = () => new Promise(setImmediate);

async function warm(options = {}, storeOptions = {}, handler = undefined) {
  const store = redis.store(storeOptions);
  await guarded({ store, idempotency: true }).post({ user: "warm-up" });
  redis.server.resetCounts();
  return Object.assign(guarded({ store, idempotency: true, ...options }, handler), { store });
}

/** Holds each reply of Redis at the caller's end until `deliver()`, so that fake time decides how late it is. */
function holdReplies() {
  // A script is hashed before its first call. On another thread, that could outlast the turns that `run` waits.
  vi.spyOn(crypto.subtle, "digest").mockImplementation(digestOnThisThread);
  // The jitter of the store's retries decides how many calls time out, and so whether its breaker opens.
  vi.spyOn(Math, "random").mockImplementation(seeded(1));
  const send = fetch;
  const held = [];
  const spy = vi.spyOn(globalThis, "fetch").mockImplementation(async (url, { signal, ...init }) => {
    const text = await (await send(url, init)).text();
    await new Promise((deliver) => held.push({ deliver, at: Date.now() }));
    return new Response(text);
  });
  let delivered = 0;
  /** Moves time on until `isDone`, with each reply taking `latencyMs`. */
  async function run(latencyMs, isDone) {
    for (;;) {
      for (let turn = 0; turn < 10; turn++) await realTurn();
      if (isDone() && delivered === spy.mock.calls.length) return;
      await until(() => held.length + delivered === spy.mock.calls.length);
      if (held[0] && Date.now() >= held[0].at + latencyMs) held.shift().deliver(delivered++);
      else await vi.advanceTimersByTimeAsync(50);
    }
  }
  async function answer(latencyMs, request) {
    const answers = [];
    outcome(request).then((result) => answers.push(result));
    await run(latencyMs, () => answers.length > 0);
    return answers[0];
  }
  return { held, answer, restore: () => spy.mockRestore() };
}

describe("the deadline of a call", () => {
  useFakeTime();

  it("does not count a stall of this process", async () => {
    const api = await warm({ rateLimit: { limit: 100, window: "1h" } }, { timeout: undefined });
    const link = holdReplies();
    const answers = times(5, (id) => outcome(api.get({ user: `u${id}` })));
    await until(() => link.held.length === 1);
    await vi.advanceTimersByTimeAsync(900);
    // The loop stalls: the clock jumps, and every timer that is due fires before the reply is read.
    const stalledUntil = performance.now() + 1100;
    const clock = vi.spyOn(performance, "now").mockReturnValue(stalledUntil);
    vi.advanceTimersToNextTimer();
    clock.mockRestore();
    link.held[0].deliver();
    expect([await answers, api.eventsOf("store-error")]).toEqual([Array(5).fill("201"), []]);
  });

  it("allows for a cold script cache when every call takes 600 ms, and a replay then costs two calls", async () => {
    const api = await warm({}, { timeout: undefined });
    await redis.server.command("SCRIPT", "FLUSH");
    const link = holdReplies();
    expect(await link.answer(600, api.post())).toBe("201");
    redis.server.resetCounts();
    expect([await link.answer(600, api.post()), trips(), api.eventsOf("store-error")]).toEqual([
      "201 replayed",
      2,
      [],
    ]);
  });

  it("fetches a large result once, though its slow call is sent twice", async () => {
    const api = await warm({}, { timeout: undefined }, bytes(200_000));
    await api.post();
    await api.post();
    const link = holdReplies();
    redis.server.resetCounts();
    expect([await link.answer(600, api.post()), trips()]).toEqual(["201 replayed", 3]);
  });

  it.each([
    ["with a key", {}, "post"],
    ['under "deny"', { onStoreError: "deny" }, "get"],
  ])(
    "that passes leaves no charge for a request %s, though every reply is 1.2 s late",
    async (_name, options, method) => {
      const api = await warm({ rateLimit: { limit: 1, window: "1d" }, ...options }, { timeout: undefined });
      const link = holdReplies();
      expect(await link.answer(1200, api[method]())).toBe("503 store-unavailable");
      link.restore();
      expect([await outcome(api[method]()), api.runs]).toEqual(["201", 1]);
    },
  );
});

describe("the breaker", () => {
  const mentioning = (text) => (commands) => commands.some((command) => command[3]?.includes(text));
  const reasonOf = (call) =>
    call.then(
      () => "served",
      ({ reason }) => reason,
    );

  async function limiterAndTag(options = {}) {
    const store = redis.store(options);
    const limiter = createLimiter({ store, policy: { limit: 100, window: "1h" } });
    await limiter.check("mallory");
    const [key] = await redis.server.command("KEYS", `${store.prefix}:*`);
    return { store, limiter, tag: /\{.*\}/.exec(key)[0] };
  }

  it("pauses one caller for that caller's failures, and everyone once another's fail too", async () => {
    const { limiter, tag } = await limiterAndTag();
    const fail = async () => {
      for (let count = 0; count < 5; count++) await reasonOf(limiter.check("mallory"));
    };
    redis.server.inject({ kind: "fail", when: mentioning(tag) });
    await fail();
    expect([await reasonOf(limiter.check("mallory")), await reasonOf(limiter.check("bob"))]).toEqual([
      "circuit-open",
      "served",
    ]);
    await fail();
    redis.server.inject({ kind: "fail" });
    expect([await reasonOf(limiter.check("bob")), await reasonOf(limiter.check("carol"))]).toEqual([
      "rejected",
      "circuit-open",
    ]);
  });

  it("stays closed for errors that Redis gives to single scripts", async () => {
    const { limiter } = await limiterAndTag();
    redis.server.inject({ kind: "refuse-write", error: "ERR no" });
    for (let id = 0; id < 10; id++) expect(await reasonOf(limiter.check(id))).toBe("rejected");
  });

  describe("in fake time", () => {
    useFakeTime();

    it("stays closed for one pipeline that hangs", async () => {
      const { limiter } = await limiterAndTag({ timeout: undefined });
      redis.server.resetCounts();
      redis.server.inject({ kind: "hang", times: 1 });
      const reasons = times(10, (id) => reasonOf(limiter.check(id)));
      await until(() => trips() === 1);
      await vi.advanceTimersByTimeAsync(1000);
      expect([await reasons, await reasonOf(limiter.check("next"))]).toEqual([
        Array(10).fill("timeout"),
        "served",
      ]);
    });
  });
});

it("keeps a refusal in force for its wait while Redis is away", async () => {
  let now = 0;
  const api = await warm({ rateLimit: { limit: 5, window: "1m" } }, { now: () => now });
  await times(5, () => api.get());
  expect(await outcome(api.post())).toBe("429 rate-limited");
  redis.server.inject({ kind: "fail" });
  now = 30_000;
  const refused = await api.get();
  expect([
    refused.status,
    refused.headers.get("retry-after"),
    await outcome(api.get({ user: "bob" })),
  ]).toEqual([429, "30", "201"]);
  now = 60_000;
  expect(await outcome(api.get())).toBe("201");
});

it("keeps in force a refusal that was given without reading a large body", async () => {
  const api = await warm({ rateLimit: { limit: 1, window: "1h" } });
  await api.get();
  expect(await outcome(api.post({ body: new Uint8Array(200_000) }))).toBe("429 rate-limited");
  redis.server.inject({ kind: "fail" });
  expect(await outcome(api.get())).toBe("429 rate-limited");
});

describe("large results", () => {
  it("are fetched apart from other callers' checks, so no pipeline's reply is much over 1 MiB", async () => {
    const api = await warm({ rateLimit: { limit: 1000, window: "1h" } }, {}, bytes(300_000));
    await api.post();
    const send = fetch;
    const replies = [];
    vi.spyOn(globalThis, "fetch").mockImplementation(async (...request) => {
      const text = await (await send(...request)).text();
      replies.push({ size: text.length, hasChecks: text.includes('"admitted"') });
      return new Response(text);
    });
    const answers = await times(24, (id) => outcome(id % 2 ? api.post() : api.get({ user: `u${id}` })));
    expect(new Set(answers)).toEqual(new Set(["201", "201 replayed"]));
    expect(Math.max(...replies.map(({ size }) => size))).toBeLessThan(2 ** 20);
    expect(Math.max(...replies.filter(({ hasChecks }) => hasChecks).map(({ size }) => size))).toBeLessThan(
      10_000,
    );
    const record = await idempotencyRecords(api.store).inspect({ user: "alice", key: "k1" });
    expect((await record.response.arrayBuffer()).byteLength).toBe(300_000);
  });

  it("just under the size that is fetched apart add at most 64 KiB to another caller's pipeline", async () => {
    const api = await warm({}, {}, bytes(11_000));
    await api.post();
    const send = fetch;
    const sizes = [];
    vi.spyOn(globalThis, "fetch").mockImplementation(async (...request) => {
      const text = await (await send(...request)).text();
      if (text.includes('"admitted"')) sizes.push(text.length);
      return new Response(text);
    });
    await times(61, (id) => api.post(id === 30 ? { user: "bob" } : {}));
    expect(sizes).toHaveLength(1);
    expect(sizes[0]).toBeLessThan(65 * 1024);
  });

  it("of one caller wait behind each other, and not in front of another caller's", async () => {
    const api = await warm({}, {}, bytes(400_000));
    const saving = gate();
    const send = fetch;
    const order = [];
    vi.spyOn(globalThis, "fetch").mockImplementation(async (url, init) => {
      if (init.body.length > 400_000 && order.push(/\{(\w+)\}/.exec(init.body)[1])) await saving.pass();
      return send(url, init);
    });
    const flood = times(12, (key) => api.post({ key: `k${key}`, user: "mallory" }));
    await until(() => api.runs === 12 && order.length === 3);
    const other = api.post({ user: "bob" });
    await until(() => api.runs === 13);
    for (let turn = 0; turn < 20; turn++) await realTurn();
    saving.open();
    await Promise.all([flood, other]);
    expect(order.findIndex((tag) => tag !== order[0])).toBe(3);
  });

  it("cross a slow link about once each", async () => {
    const api = await warm({}, { timeout: undefined }, bytes(2 ** 20));
    const heal = redis.server.inject({ kind: "bandwidth", bytesPerSecond: 2_000_000, when: calls.save });
    await times(6, (key) => api.post({ key: `k${key}` }));
    await until(async () =>
      (await times(6, (key) => outcome(api.post({ key: `k${key}` })))).every(
        (answer) => answer === "201 replayed",
      ),
    );
    heal();
    expect(redis.server.traffic.bytesReceived).toBeLessThan(7 * 1.4e6);
  });

  it.each([
    [400, '{"error":"ERR max request size exceeded. Limit: 100000 bytes"}'],
    [413, "<html>Request Entity Too Large</html>"],
  ])(
    "that Redis refuses with a %i become the 410 at once, and take no other result with them",
    async (status, body) => {
      const api = await warm({}, {}, (c) => bytes(Number(c.req.header("idempotency-key")))());
      redis.server.inject({
        kind: "fail",
        status,
        body,
        when: (commands) => JSON.stringify(commands).length > 100_000,
      });
      const sendAll = () => Promise.all([150_000, 50_000, 50_001].map((key) => outcome(api.post({ key }))));
      expect(await sendAll()).toEqual(["201", "201", "201"]);
      expect(await sendAll()).toEqual([
        "410 idempotency-response-unavailable",
        "201 replayed",
        "201 replayed",
      ]);
    },
  );
});

it.each([
  [400, '{"error":"ERR Your database has been temporarily rate-limited"}', "quota"],
  [400, '{"error":"ERR max request size exceeded"}', "quota"],
  [401, "Unauthorized", "unauthorized"],
])("does not resend a claim after a %i with %s", async (status, body, reason) => {
  const { store } = await warm();
  redis.server.inject({ kind: "fail", status, body });
  await expect(runOnce({ store, key: "k" }, () => 0)).rejects.toMatchObject({ reason });
  expect(trips()).toBe(1);
});

it("leaves no claim, charge or permit when any write of an admission is refused", async () => {
  const rateLimit = [
    { limit: 2, window: "1h" },
    { concurrency: 1 },
    { limit: 2, window: "1h", algorithm: "bucket" },
  ];
  const answers = [];
  for (let nth = 1; answers.at(-1) !== "201"; nth++) {
    const api = await warm({ rateLimit });
    await api.get();
    const heal = redis.server.inject({ kind: "refuse-write", nth, when: calls.claim });
    answers.push(await outcome(api.post()));
    heal();
    if (api.runs === 1) expect(await outcome(api.post())).toBe("201");
    expect([await outcome(api.get()), api.runs]).toEqual(["429 rate-limited", 2]);
  }
  expect(answers).toEqual([...Array(6).fill("503 store-unavailable"), "201"]);
});

describe("saves that fail", () => {
  useFakeTime();

  /** Forty handlers end while Redis is away. Time is the caller's, so that their leases end in fake time. */
  async function outage(forMs, idempotency = true) {
    const running = gate();
    const now = () => Date.now();
    const api = await warm({ idempotency }, { now }, (c) => running.pass().then(() => c.text("paid", 201)));
    const sendAll = (client) => times(40, (key) => outcome(client.post({ key })));
    const first = sendAll(api);
    await until(() => api.runs === 40);
    const down = vi.spyOn(globalThis, "fetch").mockRejectedValue(new TypeError("fetch failed"));
    running.open();
    for (let passed = 0; passed < forMs; passed += 1000) {
      await realTurn();
      await vi.advanceTimersByTimeAsync(1000);
    }
    expect(new Set(await first)).toEqual(new Set(["201"]));
    down.mockRestore();
    return {
      api,
      sendAll,
      elsewhere: guarded({ store: redis.store({ prefix: api.store.prefix, now }), idempotency }),
    };
  }

  it.each(["refuse", "rerun"])(
    "give 40 replays straight after an outage of 12 s (onAbandoned: %s)",
    async (onAbandoned) => {
      const { api, sendAll } = await outage(12_000, { onAbandoned });
      expect([await sendAll(api), api.runs]).toEqual([Array(40).fill("201 replayed"), 40]);
    },
  );

  it("or are still on their way when the lease ends, let no retry run again", async () => {
    const store = memoryStore();
    const saving = gate();
    const slow = {
      ...store,
      renew: () => new Promise(() => {}),
      settle: (...args) => saving.pass().then(() => store.settle(...args)),
    };
    const api = guarded({ store: slow, idempotency: { onAbandoned: "rerun" } }, bytes(200_000));
    const first = api.post();
    await saving.reached;
    await vi.advanceTimersByTimeAsync(11_000);
    expect(await outcome(api.post())).toBe("409 idempotency-key-in-use");
    saving.open();
    expect([await outcome(first), await outcome(api.post()), api.runs]).toEqual(["201", "201 replayed", 1]);
  });

  it("reach Redis after an outage of five minutes, with no request to prompt them", async () => {
    const { sendAll, elsewhere } = await outage(300_000);
    await until(async () => {
      await vi.advanceTimersByTimeAsync(500);
      return (await sendAll(elsewhere)).every((answer) => answer === "201 replayed");
    });
    expect(elsewhere.runs).toBe(0);
  });
});
