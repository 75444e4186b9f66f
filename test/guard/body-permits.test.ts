/** `until: "body"`, in process. `test/runtimes` has it on real servers. */
import { createGuard } from "edgeward";
import { rateLimit } from "edgeward/hono";
import { describe, expect, it, vi } from "vitest";
import { guarded, outcome, user } from "../support/app.ts";
import { onBothStores } from "../support/stores.ts";
import { advance, gate, idle, useFakeTime } from "../support/time.ts";

useFakeTime();

const STREAMS = { name: "streams", concurrency: 2, until: "body" };
const bytes = (text) => new TextEncoder().encode(text);

onBothStores((makeStore) => {
  function streaming({ store = makeStore(), headers = {}, before, waitFor, ...options } = {}) {
    const api = guarded(
      { store, rateLimit: STREAMS, ...options },
      async (c) => {
        if (c.req.path === "/plain") return c.json({ ok: true });
        await waitFor?.();
        const source = { isCancelled: false };
        api.sources.push(source);
        const body = new ReadableStream({
          start: (controller) => Object.assign(source, { controller }),
          cancel: () => Object.assign(source, { isCancelled: true }),
        });
        return new Response(body, { headers: { "content-type": "text/event-stream", ...headers } });
      },
      before,
    );
    api.sources = [];
    api.probe = async () => {
      await idle();
      return outcome(api.get({ path: "/plain" }));
    };
    return api;
  }

  describe.each([
    ["with no key", {}, (api) => api.get()],
    [
      "with a key and a timeout",
      { idempotency: true, timeout: "1s" },
      (api) => api.post({ key: `${api.runs}` }),
    ],
  ])("%s", (_name, options, open) => {
    const endings = {
      async ends(response, { controller }) {
        controller.enqueue(bytes("all"));
        controller.close();
        expect(await response.text()).toBe("all");
      },
      async fails(response, { controller }) {
        controller.error(new Error("upstream"));
        await expect(response.text()).rejects.toThrow("upstream");
      },
      async "is cancelled"(response, source) {
        await response.body.cancel();
        expect(source.isCancelled).toBe(true);
      },
    };

    it.each(Object.keys(endings))(
      "holds a permit past its lease, and frees it when the stream %s",
      async (ending) => {
        const api = streaming(options);
        const first = await open(api);
        await open(api);
        await advance(45_000, 1000);
        expect(await api.probe()).toBe("429 rate-limited");
        await endings[ending](first, api.sources[0]);
        expect(await outcome(open(api))).toBe("200");
        expect(await api.probe()).toBe("429 rate-limited");
      },
    );
  });

  it("frees the permit before the last byte of a declared length", async () => {
    const api = streaming({ rateLimit: { ...STREAMS, concurrency: 1 }, headers: { "content-length": "3" } });
    const reader = (await api.get()).body.getReader();
    api.sources[0].controller.enqueue(bytes("all"));
    await reader.read();
    expect((await api.get({ path: "/plain" })).status).toBe(200);
  });

  it("frees the permits of whole bodies that nobody reads, and of a HEAD", async () => {
    const api = streaming();
    for (let count = 0; count < 3; count++) {
      expect(await api.probe()).toBe("200");
      await idle();
      expect((await api.send("HEAD", {})).status).toBe(200);
    }
  });

  it("cancels the body of a HEAD, which a server may only drop", async () => {
    const cancel = vi.fn();
    const guard = createGuard({ store: makeStore(), user: () => "alice", rateLimit: STREAMS });
    const request = new Request("https://shop.example/", { method: "HEAD" });
    const { body, status } = await guard(request, () => new Response(new ReadableStream({ cancel })));
    expect([status, body, cancel.mock.calls.length]).toEqual([200, null, 1]);
  });

  it.each([
    [
      "counts a HEAD whose cancelled body countIf reads",
      async (response) => (await response.clone().text()) === "wrong",
      429,
    ],
    ["refunds a HEAD whose status countIf turns down", (response) => response.status === 403, 401],
  ])("%s", async (_name, countIf, lastStatus) => {
    const rateLimit = [STREAMS, { name: "failures", limit: 2, window: "1m", countIf }];
    const guard = createGuard({ store: makeStore(), user: () => "alice", rateLimit, onEvent() {} });
    const guess = async () => {
      const request = new Request("https://shop.example/", { method: "HEAD" });
      return (await guard(request, () => new Response("wrong", { status: 401 }))).status;
    };
    expect([await guess(), await guess(), await guess()]).toEqual([401, 401, lastStatus]);
  });

  it("frees another policy's permit when the handler returns", async () => {
    const api = streaming({ rateLimit: [STREAMS, { name: "handlers", concurrency: 1 }] });
    expect([(await api.get()).status, (await api.get()).status]).toEqual([200, 200]);
    expect((await (await api.get()).json())["violated-policies"]).toEqual(["streams"]);
  });

  it("holds a permit that middleware further out has taken on the same counter", async () => {
    const store = makeStore();
    const api = streaming({ store, before: [rateLimit({ store, user, ...STREAMS, until: undefined })] });
    await api.get();
    await api.get();
    expect(await api.probe()).toBe("429 rate-limited");
  });

  it("ends a stream whose client left before it began", async () => {
    const start = gate();
    const client = new AbortController();
    const api = streaming({ rateLimit: { ...STREAMS, concurrency: 1 }, waitFor: start.pass });
    const pending = api.get({ signal: client.signal });
    await start.reached;
    client.abort();
    start.open();
    await pending;
    await advance(1000);
    expect([api.sources[0].isCancelled, await api.probe()]).toEqual([true, "200"]);
  });

  it("ends a stream that has gone unread for five minutes, and not one that is only quiet", async () => {
    const api = streaming({ rateLimit: { ...STREAMS, lease: "90s" } });
    await api.get();
    await api.get();
    for (const text of ["a", "b", "c"]) api.sources[0].controller.enqueue(bytes(text));
    await advance(299_000, 13_000);
    expect(await api.probe()).toBe("429 rate-limited");
    await advance(2000);
    expect([api.sources.map((source) => source.isCancelled), await api.probe()]).toEqual([
      [true, false],
      "200",
    ]);
  });

  describe("keeps the runtime waiting", () => {
    /** Opens a stream with this source, and counts the work that the runtime has been asked to wait for. */
    async function open(source, options = {}, headers = {}) {
      const api = guarded(
        { store: makeStore(), rateLimit: STREAMS, ...options },
        () => new Response(new ReadableStream(source)),
      );
      const runtime = { pending: 0 };
      const waitUntil = (work) => ++runtime.pending && work.then(() => runtime.pending--);
      const init = { method: "POST", headers: { "x-user": "alice", ...headers } };
      const answer = api.app.request("/", init, {}, { waitUntil });
      await advance(200, 100);
      return { runtime, body: (await answer).body };
    }

    it.each([
      ["until a cancelled source has finished", (finished) => finished.open()],
      ["for five seconds if that never finishes", () => advance(5000)],
    ])("%s", async (_name, finish) => {
      const finished = gate();
      const { runtime, body } = await open({ cancel: finished.pass });
      await body.cancel();
      await idle();
      expect(runtime.pending).toBe(1);
      await finish(finished);
      await idle();
      expect(runtime.pending).toBe(0);
    });

    it("for a body that goes on past its grace", async () => {
      const options = { idempotency: true, timeout: "1s" };
      const { runtime, body } = await open({}, options, { "idempotency-key": "k" });
      await advance(40_000, 1000);
      expect(runtime.pending).toBe(1);
      await body.cancel();
      await idle();
      expect(runtime.pending).toBe(0);
    });
  });

  it("frees the permit of a stream that comes after its 504", async () => {
    const start = gate();
    const api = streaming({ rateLimit: { ...STREAMS, concurrency: 1 }, timeout: "1s", waitFor: start.pass });
    const pending = api.get();
    await advance(1000);
    expect(await outcome(pending)).toBe("504 timeout");
    start.open();
    expect(await api.probe()).toBe("200");
  });

  it("holds the permit of a recorded stream whose client has left, until it has been written", async () => {
    const headers = { "content-type": "application/x-ndjson" };
    const api = streaming({ rateLimit: { ...STREAMS, concurrency: 1 }, idempotency: true, headers });
    const client = new AbortController();
    const pending = api.post({ signal: client.signal });
    await advance(200, 100);
    await (await pending).body.cancel();
    client.abort();
    await advance(5000);
    expect(await api.probe()).toBe("429 rate-limited");
    api.sources[0].controller.enqueue(bytes("all"));
    api.sources[0].controller.close();
    expect(await api.probe()).toBe("200");
    expect(await (await api.post()).text()).toBe("all");
  });
});
