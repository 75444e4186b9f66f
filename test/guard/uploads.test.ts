/** What a large body with a key may cost before its request is admitted. */
import { createGuard, memoryStore } from "edgeward";
import { rateLimit } from "edgeward/hono";
import { describe, expect, it } from "vitest";
import { guarded, outcome, user } from "../support/app.ts";
import { onBothStores } from "../support/stores.ts";
import { advance, idle, useFakeTime } from "../support/time.ts";

const KIB = 1024;
const MIB = 1024 * KIB;

/** A body that gives one chunk each time it is asked, and stalls after `stallAfter` bytes until `resume()`. */
function upload(size, { stallAfter = Infinity, declared = true, fill = 120 } = {}) {
  const state = { sent: 0 };
  const resumed = new Promise((resolve) => Object.assign(state, { resume: resolve }));
  const pull = async (controller) => {
    if (state.sent >= stallAfter) await resumed;
    if (state.sent === size) return controller.close();
    const length = Math.min(32 * KIB, size - state.sent);
    state.sent += length;
    controller.enqueue(new Uint8Array(length).fill(fill));
  };
  const headers = declared ? { "content-length": `${size}` } : {};
  return Object.assign(state, {
    request: { body: new ReadableStream({ pull }, { highWaterMark: 0 }), headers },
  });
}

describe("a caller who is over the limit", () =>
  onBothStores((makeStore) => {
    const policy = { limit: 1, window: "1h" };
    async function spent(options = {}, handler = undefined) {
      const api = guarded({ store: makeStore(), rateLimit: policy, idempotency: true, ...options }, handler);
      expect(await outcome(api.post(upload(200 * KIB).request))).toBe("201");
      return api;
    }

    it.each([
      ["a fixed policy", {}],
      ["callbacks that leave the body alone", { rateLimit: () => ({ ...policy, cost: () => 1 }) }],
      [
        "a key function that reads a header",
        { idempotency: { key: (c) => c.req.header("idempotency-key") } },
      ],
      ["a fingerprint function", { idempotency: { fingerprint: (c) => c.req.arrayBuffer() } }],
    ])("gets a 429 with a large body unread, under %s", async (_name, options) => {
      const api = await spent(options);
      const second = upload(10 * MIB);
      const response = await api.post({ key: "k2", ...second.request });
      expect([await outcome(response), second.sent]).toEqual(["429 rate-limited", 0]);
      expect(Number(response.headers.get("retry-after"))).toBeGreaterThan(3500);
      expect(response.headers.get("ratelimit")).toContain("r=0");
    });

    it("has only the start read of a body with no length", async () => {
      const second = upload(10 * MIB, { declared: false });
      expect(await outcome((await spent()).post({ key: "k2", ...second.request }))).toBe("429 rate-limited");
      expect(second.sent).toBe(96 * KIB);
    });

    it("still gets the replay, or the 422, of a large request that has finished", async () => {
      const api = await spent();
      expect(await outcome(api.post(upload(200 * KIB, { declared: false }).request))).toBe("201 replayed");
      expect(await outcome(api.post(upload(200 * KIB, { fill: 0 }).request))).toBe(
        "422 idempotency-key-reused",
      );
    });

    it("has the body read if a cost needs it, and the handler can read it again", async () => {
      const cost = async (c) => (await c.req.text()).length / KIB;
      const echo = async (c) => c.json([(await c.req.text()).length, (await c.req.raw.text()).length], 201);
      const api = guarded(
        { store: makeStore(), rateLimit: { limit: 300, window: "1h", cost }, idempotency: true },
        echo,
      );
      expect(await (await api.post(upload(200 * KIB).request)).json()).toEqual([200 * KIB, 200 * KIB]);
      expect(await outcome(api.post({ key: "k2", ...upload(200 * KIB).request }))).toBe("429 rate-limited");
      expect(await outcome(api.post({ key: "k3", ...upload(100 * KIB).request }))).toBe("201");
    });
  }));

it("costs a large body one more store call, and a small one none", async () => {
  const store = memoryStore();
  let admits = 0;
  const counting = { ...store, admit: (...args) => ++admits && store.admit(...args) };
  const api = guarded({ store: counting, rateLimit: { limit: 9, window: "1h" }, idempotency: true });
  await api.post(upload(64 * KIB).request);
  expect(admits).toBe(1);
  const large = await api.post({ key: "k2", ...upload(64 * KIB + 1).request });
  expect([admits, large.headers.get("ratelimit")]).toEqual([3, expect.stringContaining("r=7")]);
});

it("answers 413 when a callback reads a body that turns out too large", async () => {
  const idempotency = { key: (c) => c.req.text(), maxRequestBytes: 100 * KIB };
  const api = guarded({ store: memoryStore(), idempotency });
  expect(await outcome(api.post(upload(MIB, { declared: false }).request))).toBe("413 request-too-large");
});

it("answers 413 for a body with no length that is too large, though a key function finds no key", async () => {
  const idempotency = { key: () => undefined, maxRequestBytes: 100 * KIB };
  const api = guarded({ store: memoryStore(), idempotency }, async (c) =>
    c.json((await c.req.text()).length),
  );
  const send = (size) => api.post(upload(size, { declared: false }).request);
  expect([await outcome(send(MIB)), await (await send(99 * KIB)).json()]).toEqual([
    "413 request-too-large",
    99 * KIB,
  ]);
});

it("gives an unread body's 429 the wait of a limit further out", async () => {
  const store = memoryStore();
  const outer = rateLimit({ store, user, limit: 2, window: "1h" });
  const api = guarded({ store, rateLimit: { limit: 1, window: "1m" }, idempotency: true }, undefined, [
    outer,
  ]);
  await api.post();
  const refused = await api.post({ key: "k2", ...upload(MIB).request });
  expect([refused.status, Number(refused.headers.get("retry-after")) > 3000]).toEqual([429, true]);
});

it("gives each callback of createGuard a large body to read", async () => {
  const size = async ({ request }) => (await request.text()).length;
  const guard = createGuard({
    store: memoryStore(),
    user: () => 1,
    idempotency: { key: size, fingerprint: size },
  });
  const request = new Request("https://shop.example/", {
    method: "POST",
    duplex: "half",
    ...upload(MIB).request,
  });
  const response = await guard(request, async (request, state) =>
    Response.json([await size({ request }), state.idempotency.key]),
  );
  expect(await response.json()).toEqual([MIB, `${MIB}`]);
});

describe("stalled uploads", () => {
  useFakeTime();
  const started = (uploads) => uploads.filter(({ sent }) => sent > 0).length;

  function stall(api, count, userOf, size = 10 * MIB) {
    return Array.from({ length: count }, (_, index) => {
      const body = upload(size, { stallAfter: 128 * KIB });
      return Object.assign(body, {
        answer: outcome(api.post({ user: userOf(index), key: `k${index}`, ...body.request })),
      });
    });
  }

  async function answersOf(uploads) {
    await advance(90_000, 1000);
    return new Set(await Promise.all(uploads.map(({ answer }) => answer)));
  }

  it("of one user are read two at a time, keep nobody else waiting, and are dropped with no timeout", async () => {
    const api = guarded({ store: memoryStore(), idempotency: true });
    const uploads = stall(api, 50, () => "mallory");
    await idle();
    expect(started(uploads)).toBe(2);
    expect(await outcome(api.post({ user: "mallory", key: "small", json: 1 }))).toBe("201");
    expect(await outcome(api.post({ user: "bob", ...upload(200 * KIB).request }))).toBe("201");
    expect([await answersOf(uploads), api.runs]).toEqual([new Set(["504 timeout", "503 overloaded"]), 2]);
    expect(await outcome(api.post({ user: "mallory", ...upload(200 * KIB).request }))).toBe("201");
  });

  it("of one user keep nobody waiting under a raised maxRequestBytes", async () => {
    const api = guarded({ store: memoryStore(), idempotency: { maxRequestBytes: 50 * MIB } });
    const uploads = stall(api, 3, () => "mallory", 50 * MIB);
    await idle();
    expect(await outcome(api.post({ user: "bob", ...upload(200 * KIB).request }))).toBe("201");
    await answersOf(uploads);
  });

  it("that wait for their own user's share do not get another's slow upload dropped", async () => {
    const api = guarded({ store: memoryStore(), idempotency: true });
    const uploads = stall(api, 50, () => "mallory");
    const { readable, writable } = new TransformStream();
    const writer = writable.getWriter();
    const answer = outcome(api.post({ user: "bob", body: readable }));
    for (const size of [100 * KIB, ...Array(40).fill(KIB)]) {
      writer.write(new Uint8Array(size));
      await advance(1000, 1000);
    }
    writer.close();
    expect(await answer).toBe("201");
    await answersOf(uploads);
  });

  it("of many users hold at most 48 MiB, and a small body still never waits", async () => {
    const api = guarded({ store: memoryStore(), idempotency: true });
    const uploads = stall(api, 20, (index) => `user-${index}`);
    await idle();
    expect([started(uploads), await outcome(api.post({ json: 1 }))]).toEqual([4, "201"]);
    await answersOf(uploads);
  });

  describe("with no length", () => {
    /** Returns the uploads, and how many of them were not refused at once. */
    async function stallUndeclared(api, count, userOf) {
      const uploads = Array.from({ length: count }, (_, index) => {
        const body = upload(MIB, { stallAfter: 128 * KIB, declared: false });
        const answer = outcome(api.post({ user: userOf(index), key: `k${index}`, ...body.request }));
        answer.then((early) => Object.assign(body, { early }));
        return Object.assign(body, { answer });
      });
      await idle();
      const refused = uploads.filter(({ early }) => early === "503 overloaded");
      return { uploads, unanswered: count - refused.length };
    }

    it("of one user hold 8 MiB while they wait, get a 503 past that, and get nobody else refused", async () => {
      const api = guarded({ store: memoryStore(), idempotency: { uploads: { maxBytes: 20 * MIB } } });
      // The second round shows that the first gave back all that it held.
      for (let round = 0; round < 2; round++) {
        const { uploads, unanswered } = await stallUndeclared(api, 500, () => "mallory");
        // Two have room, and each of the others holds a buffer of 128 KiB.
        expect(unanswered).toBe(2 + 64);
        const bob = outcome(
          api.post({ user: "bob", key: round, ...upload(MIB, { declared: false }).request }),
        );
        await answersOf(uploads);
        expect(await bob).toBe("201");
      }
    });

    it("of many users hold 32 MiB while they wait, and an upload with a length may still wait", async () => {
      const api = guarded({ store: memoryStore(), idempotency: true });
      const { uploads, unanswered } = await stallUndeclared(api, 500, (index) => `user-${index}`);
      expect(unanswered).toBe(4 + 256);
      const bob = outcome(api.post({ user: "bob", ...upload(MIB).request }));
      await idle();
      for (const { resume } of uploads) resume();
      await Promise.all(uploads.map(({ answer }) => answer));
      expect([await bob, api.runs]).toEqual(["201", 4 + 256 + 1]);
    });

    it("are not refused for a large first chunk when there is room", async () => {
      const api = guarded({ store: memoryStore(), idempotency: true });
      expect(await outcome(api.post({ body: ReadableStream.from([new Uint8Array(9 * MIB)]) }))).toBe("201");
    });
  });

  it("all finish once they go on, and users take turns", async () => {
    const order = [];
    const idempotency = { uploads: { maxBytes: 1 }, fingerprint: false };
    const api = guarded({ store: memoryStore(), idempotency }, (c) =>
      c.text(`${order.push(c.req.header("x-user"))}`),
    );
    const uploads = stall(api, 6, (index) => (index < 5 ? "mallory" : "bob"), 200 * KIB);
    await idle();
    expect(started(uploads)).toBe(1);
    for (const { resume } of uploads) resume();
    expect(await Promise.all(uploads.map(({ answer }) => answer))).toEqual(Array(6).fill("200"));
    expect(order.indexOf("bob")).toBe(2);
  });

  it("leave the queue at their timeout, unread", async () => {
    const api = guarded({ store: memoryStore(), timeout: "1s", idempotency: true });
    const uploads = stall(api, 5, () => "mallory");
    expect([await answersOf(uploads), started(uploads)]).toEqual([new Set(["504 timeout"]), 2]);
  });

  it("are dropped when small too, but not while they trickle", async () => {
    const api = guarded({ store: memoryStore(), idempotency: { uploads: { idle: "2s" } } });
    const { readable, writable } = new TransformStream();
    const writer = writable.getWriter();
    const answers = [];
    outcome(api.post({ body: readable })).then((answer) => answers.push(answer));
    for (let count = 0; count < 10; count++)
      await Promise.all([writer.write(new Uint8Array(1)), advance(1000)]);
    expect(answers).toEqual([]);
    await advance(4000);
    expect([answers, await outcome(api.post())]).toEqual([["504 timeout"], "201"]);
  });
});
