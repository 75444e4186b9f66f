/** The HTTP call to Redis, by `fetch` and by Node's dispatcher, which must not be told apart. */
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { createLimiter, runOnce } from "edgeward";
import { createQueue, redisJobStore } from "edgeward/jobs";
import { serve } from "edgeward/node";
import { redisStore } from "edgeward/redis";
import { Agent, getGlobalDispatcher, MockAgent, RetryAgent, setGlobalDispatcher } from "undici";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { postByDispatcher } from "../../src/stores/redis/drivers/dispatcher.ts";
import { httpDriver } from "../../src/stores/redis/drivers/http.ts";
import { postByFetch } from "../../src/stores/redis/drivers/post.ts";
import { send } from "../runtimes/support/http.ts";
import { guarded } from "../support/app.ts";
import { useRedis } from "../support/stores.ts";
import { until } from "../support/time.ts";

function useDispatcher(dispatcher) {
  const usual = getGlobalDispatcher();
  setGlobalDispatcher(dispatcher);
  onTestFinished(() => setGlobalDispatcher(usual));
  return dispatcher;
}

async function listen(answer) {
  const requests = [];
  const server = createServer(async (incoming, outgoing) => {
    const { url, headers, socket } = incoming;
    requests.push({ url, headers, socket, body: await text(incoming) });
    answer(outgoing, incoming);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return { server, requests, url: `http://127.0.0.1:${server.address().port}` };
}

describe.each([
  ["fetch", postByFetch],
  ["the dispatcher", postByDispatcher],
])("by %s", (_name, post) => {
  const call = (url, { hangUpMs = 60_000, commands = [["PING"]] } = {}) =>
    httpDriver({ url, token: "secret" }, post)
      .send(commands, hangUpMs)
      .catch((error) => error);

  it.each(["", "/", "/redis", "/redis/"])("posts once to the pipeline under %j", async (path) => {
    const { url, requests } = await listen((outgoing) => outgoing.end('[{"result":1}]'));
    expect(await call(url + path, { commands: [["SET", "é😀", 1]] })).toEqual([{ result: 1 }]);
    expect(requests).toMatchObject([
      {
        url: `${path.replace(/\/$/, "")}/pipeline`,
        headers: { authorization: "Bearer secret", "content-type": "application/json" },
        body: '[["SET","é😀",1]]',
      },
    ]);
  });

  it("keeps its connection for the next call", async () => {
    const { url, requests } = await listen((outgoing) => outgoing.end('[{"result":1}]'));
    for (let count = 0; count < 10; count++) await call(url);
    // A connection is free again only a turn after its reply, so two take turns.
    expect(new Set(requests.map(({ socket }) => socket)).size).toBeLessThanOrEqual(2);
  });

  it("reads a long reply whose chunks split characters", async () => {
    const result = "é😀".repeat(100_000);
    const bytes = Buffer.from(JSON.stringify([{ result }]));
    const { url } = await listen((outgoing) => {
      for (let at = 0; at < bytes.length; at += 1001) outgoing.write(bytes.subarray(at, at + 1001));
      outgoing.end();
    });
    expect(await call(url)).toEqual([{ result }]);
  });

  it("reads the reply of a proxy that compresses unless it is told not to", async () => {
    const { url } = await listen((outgoing, { headers }) => {
      const compresses = /gzip/.test(headers["accept-encoding"] ?? "gzip");
      if (compresses) outgoing.setHeader("content-encoding", "gzip");
      outgoing.end(compresses ? gzipSync('[{"result":1}]') : '[{"result":1}]');
    });
    expect(await call(url)).toEqual([{ result: 1 }]);
  });

  it("reads the reply of one that compresses anyway", async () => {
    const { url } = await listen((outgoing) =>
      outgoing.setHeader("Content-Encoding", "gzip").end(gzipSync('[{"result":1}]')),
    );
    expect(await call(url)).toEqual([{ result: 1 }]);
  });

  it("reads past a byte order mark", async () => {
    const { url } = await listen((outgoing) => outgoing.end('\uFEFF[{"result":"\uFEFF"}]'));
    expect(await call(url)).toEqual([{ result: "\uFEFF" }]);
  });

  it("names the fault in a URL that cannot be parsed", async () => {
    expect((await call("http://127.0.0.1:99999")).message).toContain("ERR_INVALID_URL");
  });

  it("is not sent again by a global dispatcher that retries", async () => {
    useDispatcher(new RetryAgent(new Agent(), { methods: ["POST"], minTimeout: 1 }));
    const { url, requests } = await listen((outgoing) => outgoing.destroy());
    expect([(await call(url)).reason, requests.length]).toEqual(["unreachable", 1]);
  });

  it("can be answered by undici's mocks", async () => {
    const { url } = await listen((outgoing) => outgoing.end('[{"result":"real"}]'));
    const expected = { path: "/pipeline", method: "POST", body: '[["PING"]]' };
    useDispatcher(new MockAgent())
      .get(url)
      .intercept(expected)
      .reply(200, [{ result: "mock" }]);
    expect(await call(url)).toEqual([{ result: "mock" }]);
  });

  it.each([307, 308])("follows a %i", async (status) => {
    const { url, requests } = await listen((outgoing, incoming) => {
      if (incoming.url === "/moved") outgoing.end('[{"result":1}]');
      else outgoing.writeHead(status, { location: "/moved" }).end();
    });
    const driver = httpDriver({ url, token: "secret" }, post);
    expect(await driver.send([["PING"]], 60_000)).toEqual([{ result: 1 }]);
    expect(requests.splice(0).filter(({ url }) => url === "/moved")).toMatchObject([{ body: '[["PING"]]' }]);
    await driver.send([["PING"]], 60_000);
    expect(requests.map(({ url }) => url)).toEqual(["/pipeline", "/moved"]);
  });

  it.each([
    [401, '{"error":"WRONGPASS invalid token secret"}', "unauthorized", "WRONGPASS invalid token ..."],
    [401, "Unauthorized", "unauthorized", "HTTP 401"],
    [413, "<html>Too large</html>", "quota", "too large"],
    [400, '{"error":"ERR max request size exceeded. Limit: 10"}', "quota", "too large"],
    [429, '{"error":"ERR Your database has been temporarily rate-limited"}', "quota", "rate-limited"],
    [400, '{"error":"ERR max concurrent connections exceeded"}', "quota", "connections"],
    [429, "Slow down", "malformed", "HTTP 429"],
    [400, '{"error":"ERR max requests limit exceeded"}', "quota", "limit exceeded"],
    [200, '{"error":"ERR database suspended"}', "quota", "suspended"],
    [502, "<html>secret</html>", "malformed", "HTTP 502"],
    [500, '[{"result":1}]', "malformed", "HTTP 500"],
    [200, "<html>secret</html>", "malformed", "Is the URL right?"],
    [200, "[]", "malformed", "Is the URL right?"],
    [200, "", "malformed", "Is the URL right?"],
  ])("takes a %i with %j as %s", async (status, body, reason, words) => {
    const { url, requests } = await listen((outgoing) => outgoing.writeHead(status).end(body));
    const error = await call(url);
    expect([error.reason, requests.length]).toEqual([reason, 1]);
    expect(error.message).toContain(words);
    expect(error.message).not.toContain("secret");
  });

  it.each([
    ["before the reply", (outgoing) => outgoing.destroy()],
    ["in mid-reply", (outgoing) => outgoing.write('[{"result":1}]', () => outgoing.destroy())],
  ])(
    "does not resend when the connection is lost %s, and leaves the outcome in doubt",
    async (_when, answer) => {
      const { url, requests } = await listen(answer);
      expect(await call(url)).toMatchObject({ reason: "unreachable", isUndelivered: false });
      expect(requests).toHaveLength(1);
    },
  );

  it("knows that a refused connection delivered nothing", async () => {
    const { url, server } = await listen();
    await once(server.close(), "close");
    expect(await call(url)).toMatchObject({ reason: "unreachable", isUndelivered: true });
  });

  it("hangs up on a server that says nothing", async () => {
    const { url, requests } = await listen(() => {});
    vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
    onTestFinished(() => void vi.useRealTimers());
    const pending = call(url, { hangUpMs: 2000 });
    while (requests.length === 0) await new Promise(setImmediate);
    vi.advanceTimersByTime(2000);
    vi.useRealTimers();
    expect(await pending).toMatchObject({ reason: "unreachable", isUndelivered: false });
    await until(() => requests[0].socket.destroyed);
  });
});

it.each([
  ["runOnce", (options) => runOnce({ store: redisStore(options), key: "k", onEvent() {} }, () => 1)],
  [
    "a limiter",
    (options) => createLimiter({ store: redisStore(options), policy: { limit: 1, window: 1 } }).check(1),
  ],
  [
    "a queue",
    (options) => createQueue({ name: "q", store: redisJobStore(options), onEvent() {} }).enqueue(1),
  ],
])("the calls of %s go past fetch, with no adapter", async (_name, use) => {
  const { url, requests } = await listen((outgoing) => outgoing.writeHead(401).end());
  await expect(use({ url, token: "secret", timeout: "1m" })).rejects.toMatchObject({
    reason: "unauthorized",
  });
  expect(requests.map(({ headers }) => headers["sec-fetch-mode"])).toEqual([undefined]);
});

describe("under the Node adapter", () => {
  const redis = useRedis();
  const rateLimit = { limit: 9, window: "1h" };

  async function get(store) {
    const server = await serve(guarded({ store, rateLimit }).app, { port: 0, stopOnSignal: false });
    onTestFinished(server.close);
    return (await send(server.url, { method: "GET", headers: { "x-user": "alice" } })).headers.ratelimit;
  }

  it("a store's calls go past fetch", async () => {
    const { url, requests } = await listen((outgoing) => outgoing.writeHead(401).end());
    await get(redisStore({ url, token: "secret", timeout: "1m" }));
    // Only `fetch` adds this header.
    expect(requests.map(({ headers }) => headers["sec-fetch-mode"])).toEqual([undefined]);
  });

  it("a claim outlasts a gateway's brief 429", async () => {
    const server = await serve(guarded({ store: redis.store(), idempotency: true }).app, {
      port: 0,
      stopOnSignal: false,
    });
    onTestFinished(server.close);
    redis.server.inject({ kind: "fail", status: 429, body: "Slow down", times: 1 });
    const headers = { "x-user": "alice", "idempotency-key": "k1" };
    expect((await send(server.url, { headers })).status).toBe(201);
  });

  it("a mock or a tracer that has replaced fetch sees them", async () => {
    const store = redis.store();
    expect(await get(store)).toContain("r=8");
    const spy = vi.spyOn(globalThis, "fetch");
    onTestFinished(() => spy.mockRestore());
    expect(await get(store)).toContain("r=7");
    expect(spy.mock.calls.map(([url]) => url)).toEqual([`${redis.server.url}/pipeline`]);
  });
});
