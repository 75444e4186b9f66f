/** `until: "body"` and `setCost` on real servers. `responses.test.ts` runs these on the servers that it has started. */
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { createLimiter } from "edgeward";
import { redisStore } from "edgeward/redis";
import { describe, expect, test } from "vitest";
import { until } from "../support/until.ts";
import { PARTS } from "./fixtures/metered.ts";
import { RUNTIMES } from "./launch.ts";
import { retry } from "./support/http.ts";

/** Its lease outlasts a test, so a permit that comes back was freed. */
const STREAMS = { name: "streams", concurrency: 2, until: "body", lease: "5m" };
const TOKENS = { name: "tokens", limit: 1000, window: "1h", cost: 100 };
const RECORDED = { keyed: true, idempotency: { recordEvents: true } };

/** The guard treats each of these in a way of its own. */
const UNRECORDED_KINDS = [
  { kind: "an event stream" },
  { kind: "a text stream", type: "text/plain" },
  { kind: "an event stream under createGuard", mount: "createGuard" },
  { kind: "a keyed event stream", keyed: true },
];
const RECORDED_KINDS = [
  { kind: "a recorded event stream", ...RECORDED },
  { kind: "a keyed text stream under createGuard", keyed: true, type: "text/plain", mount: "createGuard" },
];
const KINDS = [...UNRECORDED_KINDS, ...RECORDED_KINDS];

/** One user, whose streams are all of one kind. */
function userOf(stage, runtime, { kind: _kind, type, ...options }, rateLimit = [STREAMS, TOKENS]) {
  const id = randomUUID();
  const common = { keyed: false, ...options, rateLimit, headers: { "X-User": id } };
  const call = (plan = {}) =>
    stage.call(stage.servers[runtime], "metered", { ...common, body: JSON.stringify({ type, ...plan }) });
  const { url, token } = stage.redis;
  const store = redisStore({ url, token, timeout: "20s" });
  const limiter = createLimiter({ store, policy: [STREAMS, TOKENS] });

  return {
    call,
    /** Resolves once the stream's first part has come, and its handler waits at the gate. */
    async open(plan?) {
      const stream = call(plan);
      const { head, disconnect } = stream.begin();
      const incoming = (await head).on("error", () => {});
      expect(incoming.statusCode).toBe(200);
      await Promise.all([once(incoming, "readable"), stream.gate.reached()]);
      return { ...stream, incoming, disconnect };
    },
    /** The status that one more request gets. */
    probe: async () => (await stage.call(stage.servers[runtime], "empty", common).send()).status,
    async usage() {
      const [permits, tokens] = (await limiter.usage(id)).map(({ limit, remaining }) => limit - remaining);
      return { permits, tokens };
    },
  };
}

async function expectUsage(user, expected) {
  // If it never comes, the assertion says what there is instead.
  await until(async () => isDeepStrictEqual(await user.usage(), expected)).catch(() => {});
  expect(await user.usage()).toEqual(expected);
}

/** Whether two open streams keep a third out for five leases, which on Workers is past the last renewal. */
async function holdsForLeases(user, leaseMs) {
  const streams = await Promise.all([user.open(), user.open()]);
  let isHeld = true;
  for (let count = 0; isHeld && count < 10; count++) {
    await sleep(leaseMs / 2);
    isHeld = (await user.probe()) === 429;
  }
  for (const { gate } of streams) gate.open();
  for (const { incoming } of streams) expect(await text(incoming)).toBe(PARTS.join(""));
  expect(await user.probe()).toBe(204);
  return isHeld;
}

function describeRuntime(stage, runtime) {
  test.for(KINDS)("$kind has its permit until it ends, and costs what was set last", async (kind) => {
    const user = userOf(stage, runtime, kind);
    const [first, second] = await Promise.all([
      user.open({ costs: { midStream: 250, afterEnd: 30 } }),
      user.open(),
    ]);
    expect(await user.usage()).toEqual({ permits: 2, tokens: 350 });
    expect(await user.probe()).toBe(429);

    first.gate.open();
    expect(await text(first.incoming)).toBe(PARTS.join(""));
    expect((await user.usage()).permits).toBe(1);
    await expectUsage(user, { permits: 1, tokens: 130 });
    second.gate.open();
  });

  test.for(KINDS)("$kind frees its permit when it fails", async (kind) => {
    const user = userOf(stage, runtime, kind);
    const stream = await user.open({ fails: true });
    stream.gate.open();
    await expectUsage(user, { permits: 0, tokens: 100 });
    if (kind.keyed) expect((await retry(stream.send)).status).toBe(410);
  });

  test.for(UNRECORDED_KINDS)("$kind frees its permit and sets its cost at a disconnect", async (kind) => {
    const user = userOf(stage, runtime, kind);
    const stream = await user.open({ costs: { onCancel: 7 }, looksUp: true });
    stream.disconnect();
    await expectUsage(user, { permits: 0, tokens: 7 });
  });

  test.for(UNRECORDED_KINDS)("$kind does both if its client left before it began", async (kind) => {
    const user = userOf(stage, runtime, kind);
    const stream = user.call({ costs: { onCancel: 7 }, startsLate: true });
    const { disconnect } = stream.begin();
    await stream.gate.reached();
    disconnect();
    // The server has seen the reset by the time that it answers a later connection.
    await stream.runs();
    stream.gate.open();
    await expectUsage(user, { permits: 0, tokens: 7 });
  });

  test.for(UNRECORDED_KINDS)("$kind with no permit sets its cost at a disconnect", async (kind) => {
    const user = userOf(stage, runtime, kind, [TOKENS]);
    // workerd cancels no body unless it is kept waiting, and tells only the signal.
    const costs = runtime === "workerd" ? { onAbort: 7 } : { onCancel: 7 };
    (await user.open({ costs })).disconnect();
    await expectUsage(user, { permits: 0, tokens: 7 });
  });

  test.for([
    ["guard", { countIf: "hasBody" }],
    ["guard", { resetIf: "hasNoBody" }],
    ["createGuard", { countIf: "hasBody" }],
    ["createGuard", { resetIf: "hasNoBody" }],
  ])("under %s, a HEAD counts if %j reads its cancelled body", async ([mount, callback]) => {
    const rateLimit = [STREAMS, { name: "failures", limit: 2, window: "1h", ...callback }];
    const call = stage.call(stage.servers[runtime], "buffers", { mount, keyed: false, rateLimit });
    const guess = async () =>
      (await call.begin({ method: "HEAD", body: undefined }).head).resume().statusCode;
    expect([await guess(), await guess(), await guess()]).toEqual([200, 200, 429]);
  });

  test.for(RECORDED_KINDS)("$kind outlasts its client, and is replayed for nothing", async (kind) => {
    const user = userOf(stage, runtime, kind);
    const stream = await user.open({ costs: { afterEnd: 30, onCancel: 7 } });
    stream.disconnect();
    expect((await stream.send()).status).toBe(409);
    expect(await user.usage()).toEqual({ permits: 1, tokens: 100 });

    stream.gate.open();
    const again = await retry(stream.send);
    expect([again.replayed, `${again.bytes}`]).toEqual([true, PARTS.join("")]);
    await expectUsage(user, { permits: 0, tokens: 30 });
    expect(await stream.runs()).toBe(1);
  });
}

export function describeStreams(stage) {
  describe.concurrent.each(RUNTIMES)("streams on %s", (runtime) => describeRuntime(stage, runtime));

  test.concurrent("on every runtime, two streams keep a third out for several leases", async () => {
    async function holds(runtime, kind) {
      // A machine that stalls for most of a lease loses it, which is another case. A longer one is tried then.
      for (const lease of [400, 1200, 3000])
        if (await holdsForLeases(userOf(stage, runtime, kind, [{ ...STREAMS, lease }]), lease)) return true;
      return false;
    }
    const cases = RUNTIMES.flatMap((runtime) => [{}, RECORDED].map((kind) => holds(runtime, kind)));
    expect(await Promise.all(cases)).toEqual(cases.map(() => true));
  });
}
