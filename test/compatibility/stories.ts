/**
 * What a release writes, and what every later release has to make of it. `write` is run once, by record.ts.
 * The expectations in `read` are never loosened. A new format gets a new fixture beside the old.
 */
import assert from "node:assert/strict";
import { createGuard, createLimiter, idempotencyRecords, runOnce } from "edgeward";
import { createQueue, FatalJobError, redisJobStore } from "edgeward/jobs";
import { redisStore } from "edgeward/redis";

const NOW = Date.UTC(2026, 11, 25, 12);
const never = () => new Promise(() => {});
const ranAgain = () => assert.fail("it ran again");

function post(
  options,
  { type = "application/json", body = '{"amount":4200,"note":"é"}', user = "alice" },
  handler,
  more = {},
) {
  const guard = createGuard({
    store: redisStore(options),
    user: () => user,
    idempotency: { anonymous: true, ...more },
  });
  const headers = { "idempotency-key": "order-1", "content-type": type };
  return guard(new Request("https://shop.example/pay?b=2&a=1", { method: "POST", headers, body }), handler);
}

/** The handler's response has its downstream key, which has to be the one that is derived today. */
const replayed = (request, more) => ({
  write: (options) =>
    post(
      options,
      request,
      (_, { idempotency }) =>
        Response.json(idempotency.downstreamKey("charge"), { status: 201, headers: { location: "/p/1" } }),
      more,
    ),
  async read(options) {
    const response = await post(options, request, ranAgain, more);
    const name = request.user === null ? { anonymous: true } : { user: "alice" };
    const record = await idempotencyRecords(redisStore(options)).inspect({ ...name, key: "order-1" });
    assert.deepEqual(
      [response.status, response.headers.get("location"), await response.json()],
      [201, "/p/1", record.downstreamKey("charge")],
    );
  },
});

const answered = (respond, check) => ({
  write: (options) => post(options, {}, respond),
  read: async (options) => check(await post(options, {}, ranAgain)),
});

function counted(algorithm, resetMs) {
  const limiter = (options, now) =>
    createLimiter({
      store: redisStore({ ...options, now: () => now }),
      policy: { algorithm, limit: 10, window: "1h" },
    });
  return {
    async write(options) {
      for (const agoMs of [120_000, 0])
        await limiter(options, NOW + 120_000 - agoMs).check("alice", { cost: 3 });
    },
    async read(options) {
      assert.deepEqual(await limiter(options, NOW + 120_000).peek("alice"), {
        allowed: true,
        limit: 10,
        remaining: 4,
        resetMs,
        retryAfterMs: 0,
      });
    },
  };
}

const queueOf = (options, handler) =>
  createQueue({ store: redisJobStore({ ...options, now: () => NOW }), name: "reports", handler });

export const STORIES = {
  json: replayed({}),
  form: replayed({ type: "application/x-www-form-urlencoded", body: "b=%C3%A9&a=1" }),
  multipart: replayed({
    type: "multipart/form-data; boundary=b",
    body: '--b\r\nContent-Disposition: form-data; name="a"\r\n\r\n1\r\n--b--\r\n',
  }),
  bytes: replayed({ type: "application/octet-stream", body: new Uint8Array([0xff, 0]) }),
  anonymous: replayed({ user: null }),
  "own-fingerprint": replayed({}, { fingerprint: () => ({ amount: 4200 }) }),
  "no-fingerprint": replayed({}, { fingerprint: false }),

  binary: answered(
    () => new Response(new Uint8Array([0x89, 0xff, 0, 1])),
    async (response) =>
      assert.deepEqual([...new Uint8Array(await response.arrayBuffer())], [0x89, 0xff, 0, 1]),
  ),
  unavailable: answered(
    () => new Response("", { status: 202, headers: { "content-type": "text/event-stream" } }),
    async (response) =>
      assert.deepEqual([response.status, (await response.json()).originalStatus], [410, 202]),
  ),

  running: {
    write: (options) => new Promise((started) => post(options, {}, () => never(started()), { lease: "1h" })),
    read: async (options) =>
      assert.equal((await post(options, {}, ranAgain, { onAbandoned: "rerun" })).status, 409),
  },
  abandoned: {
    write: (options) =>
      new Promise((ended) =>
        post(options, {}, () => never(setTimeout(ended, 500)), { lease: 100, maxRun: 1 }),
      ),
    read: async (options) =>
      assert.equal((await (await post(options, {}, ranAgain)).json()).code, "idempotency-outcome-unknown"),
  },
  "run-once": {
    write: (options) =>
      runOnce({ store: redisStore(options), key: "m1", input: { to: "alice" } }, () => ({ sent: [1] })),
    async read(options) {
      assert.deepEqual(
        await runOnce({ store: redisStore(options), key: "m1", input: { to: "alice" } }, ranAgain),
        { value: { sent: [1] }, replayed: true },
      );
    },
  },

  sliding: counted("sliding", 3_600_000),
  bucket: counted("bucket", 2_040_000),
  fixed: counted("fixed", 3_480_000),

  jobs: {
    async write(options) {
      const queue = queueOf(options, (payload) =>
        payload === "dead" ? Promise.reject(new FatalJobError("no")) : { made: payload },
      );
      for (const id of ["done", "dead"]) await queue.enqueue(id, { id, user: "alice" });
      await queue.drain();
      await queue.enqueue("queued", { id: "queued", user: "alice" });
    },
    async read(options) {
      const queue = queueOf(options, (payload) => ({ later: payload }));
      assert.deepEqual(
        (await queue.dead()).map(({ payload, error }) => [payload, error]),
        [["dead", "no"]],
      );
      await queue.drain();
      const resultOf = async (id) =>
        (await queue.status((await queue.enqueue("again", { id, user: "alice" })).id, { user: "alice" }))
          .result;
      assert.deepEqual(
        [await resultOf("done"), await resultOf("queued")],
        [{ made: "done" }, { later: "queued" }],
      );
    },
  },
};
