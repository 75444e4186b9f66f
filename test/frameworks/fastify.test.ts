import { once } from "node:events";
import { request } from "node:http";
import { connect } from "node:http2";
import { PassThrough } from "node:stream";
import { text } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import compress from "@fastify/compress";
import multipartPlugin from "@fastify/multipart";
import { createGuard, memoryStore } from "edgeward";
import { guard } from "edgeward/fastify";
import Fastify from "fastify";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { listen } from "../hosts/apps/fastify.ts";
import { begin, retry, send } from "../runtimes/support/http.ts";
import { until } from "../support/until.ts";
import { JSON_TYPE, keyed, multipart, newGate, options, textOf, timeOut } from "./support.ts";

async function guarded(changes = {}, serverOptions = {}) {
  const app = Fastify({ forceCloseConnections: true, ...serverOptions });
  onTestFinished(() => app.close());
  await app.register(guard, options(changes));
  return app;
}

const serve = async (app) => (await listen(app)).url;
const echo = async (request) => ({ body: request.body, run: crypto.randomUUID() });
const ONCE = { limit: 1, window: "1h" };

describe("the response schema", () => {
  const schema = { response: { default: { type: "object", properties: { id: { type: "string" } } } } };
  const card = { id: "c1", number: "4242" };

  test("hides a field from a replay too, and leaves a refusal whole", async () => {
    const url = await serve((await guarded({ rateLimit: ONCE })).post("/", { schema }, async () => card));
    const headers = keyed();
    expect((await send(url, { headers })).json).toEqual({ id: "c1" });
    expect(await send(url, { headers })).toMatchObject({ replayed: true, bytes: Buffer.from('{"id":"c1"}') });
    expect((await send(url)).json).toMatchObject({ code: "rate-limited" });
  });

  test("hides a field of a result that comes after its 504", async () => {
    const gate = newGate();
    const app = (await guarded({ timeout: "40ms" })).post("/", { schema }, () =>
      gate.pass().then(() => card),
    );
    const sendAgain = await timeOut(await serve(app), gate);
    gate.open();
    expect(await retry(sendAgain)).toMatchObject({ status: 200, bytes: Buffer.from('{"id":"c1"}') });
  });
});

describe("the body", () => {
  test("is compared as it was received, whatever validation makes of it", async () => {
    const store = memoryStore();
    const body = {
      type: "object",
      additionalProperties: false,
      properties: { amount: { type: "number" }, currency: { default: "eur" } },
    };
    const url = await serve((await guarded({ store })).post("/pay", { schema: { body } }, echo));
    const init = { method: "POST", headers: keyed("k", JSON_TYPE), body: '{"amount":"5","note":"a"}' };
    expect((await send(`${url}/pay`, init)).json.body).toEqual({ amount: 5, currency: "eur" });
    expect((await send(`${url}/pay`, { ...init, body: '{"amount":"5","note":"b"}' })).status).toBe(422);
    const elsewhere = await createGuard(options({ store }))(
      new Request(`${url}/pay`, init),
      () => new Response(),
    );
    expect(elsewhere.headers.get("Idempotent-Replayed")).toBe("true");
  });

  test("that is compressed, large or in chunks is compared whole", async () => {
    const url = await serve((await (await guarded()).register(compress)).post("/", echo));
    const large = (end) => JSON.stringify(["x".repeat(300_000), end]);
    for (const [type, write] of [
      [{ "Content-Encoding": "gzip" }, (end) => gzipSync(large(end))],
      [{}, large],
      [{}, (end) => [large(end).slice(0, 9), large(end).slice(9)]],
    ]) {
      const headers = keyed(undefined, { ...JSON_TYPE, ...type });
      const statuses = [];
      for (const end of [1, 1, 2]) statuses.push((await send(url, { headers, body: write(end) })).status);
      expect(statuses).toEqual([200, 200, 422]);
    }
  });

  test("over maxRequestBytes gets a 413", async () => {
    const url = await serve((await guarded({ idempotency: { maxRequestBytes: 4 } })).post("/", echo));
    for (const body of ["[1,2]", ["[1,", "2]"]])
      expect((await send(url, { headers: keyed(undefined, JSON_TYPE), body })).json.code).toBe(
        "request-too-large",
      );
  });

  test.for([
    [false, 10],
    [false, 200_000],
    [true, 10],
    [true, 200_000],
  ])(
    "reaches @fastify/multipart (attachFieldsToBody: %s, %i bytes), and its retry replays",
    async ([attachFieldsToBody, size]) => {
      const app = await (await guarded()).register(multipartPlugin, { attachFieldsToBody });
      const url = await serve(
        app.post(
          "/",
          async (request) => (await (request.body?.file ?? (await request.file())).toBuffer()).length,
        ),
      );
      const post = ({ type, body }) => send(url, { headers: keyed("k", type), body: [body] });
      expect(await post(multipart("one", "x".repeat(size)))).toMatchObject({ json: size, replayed: false });
      expect(await post(multipart("two", "x".repeat(size)))).toMatchObject({ json: size, replayed: true });
      expect((await post(multipart("two", "y".repeat(size)))).status).toBe(422);
    },
  );

  test("is waited for when a parser has finished before its end", async () => {
    const app = await guarded();
    app.addContentTypeParser("text/x-first-line", (_request, stream, done) =>
      stream.once("data", (line) => done(null, `${line}`)),
    );
    app.addHook("preHandler", async () => void outgoing.end("the rest"));
    const url = await serve(app.post("/", echo));
    const outgoing = request(url, {
      method: "POST",
      headers: keyed("k", { "Content-Type": "text/x-first-line" }),
    });
    outgoing.write("first\n");
    expect(JSON.parse(await text((await once(outgoing, "response"))[0])).body).toBe("first\n");
    const headers = keyed("k", { "Content-Type": "text/x-first-line" });
    expect((await send(url, { headers, body: "first\nthe rest" })).replayed).toBe(true);
  });

  test("that a hook has read before the guard could see it fails the request, and says what to do", async () => {
    const app = (await guarded()).addHook("onRequest", async (request) => void (await text(request.raw)));
    app.addContentTypeParser("text/x-own", (_request, _stream, done) => done(null));
    const answer = await send(await serve(app.post("/", echo)), {
      headers: keyed("k", { "Content-Type": "text/x-own" }),
      body: "a",
    });
    expect(answer).toMatchObject({
      status: 500,
      json: { code: "body-used", message: expect.stringMatching(/fingerprint function/) },
    });
  });
});

describe("routes", () => {
  test("are guarded after their hooks, so a replay needs its user's credentials", async () => {
    const app = await guarded({ user: (request) => request.name });
    async function preHandler(request, reply) {
      request.name = request.headers.authorization;
      if (!request.name) return reply.code(401).send();
    }
    const url = await serve(app.post("/", { preHandler }, echo));
    const as = (name) => send(url, { headers: keyed("k", name && { Authorization: name }) });
    await as("ada");
    expect([(await as("ada")).replayed, (await as("bob")).replayed, (await as()).status]).toEqual([
      true,
      false,
      401,
    ]);
  });

  test("can leave the guard out, or replace its options one by one", async () => {
    let storesMade = 0;
    const app = await guarded({ rateLimit: ONCE, store: () => ++storesMade && memoryStore() });
    app.post("/open", { config: { guard: false } }, echo);
    app.post("/own", { config: { guard: { rateLimit: false } } }, echo);
    app.post("/", echo);
    const post = async (url, headers = {}) => {
      const answer = await app.inject({ method: "POST", url, headers });
      return [answer.statusCode, answer.headers["idempotent-replayed"]];
    };
    expect([await post("/"), await post("/")]).toEqual([
      [200, undefined],
      [429, undefined],
    ]);
    expect([await post("/open", keyed("a")), await post("/open", keyed("a"))]).toEqual([
      [200, undefined],
      [200, undefined],
    ]);
    expect([await post("/own", keyed("b")), await post("/own", keyed("b"))]).toEqual([
      [200, undefined],
      [200, "true"],
    ]);
    expect(storesMade).toBe(1);
  });

  test("with bad options are refused as they are added", async () => {
    const app = await guarded();
    expect(() => app.get("/a", { config: { guard: true } }, echo)).toThrow(
      "config.guard of /a must be false or options",
    );
    expect(() => app.get("/b", { config: { guard: { timeuot: "1s" } } }, echo)).toThrow("timeuot");
  });

  test("that were added before the guard give a warning, and fail a request with a key", async () => {
    const topics = [];
    const app = Fastify();
    app.register(guard, options({ onEvent: (event) => topics.push(event.topic) }));
    app.post("/", echo).post("/open", { config: { guard: false } }, echo);
    for (const url of ["/open", "/missing"]) await app.inject({ method: "POST", url, headers: keyed() });
    expect(topics).toEqual([]);
    expect((await app.inject({ method: "POST", url: "/" })).statusCode).toBe(200);
    expect(topics).toEqual(["unguarded-route"]);
    const failed = await app.inject({ method: "POST", url: "/", headers: keyed() });
    expect([failed.statusCode, failed.json().message]).toEqual([
      500,
      expect.stringMatching(/await app.register/),
    ]);
  });

  test("give their options to the nearest of two guards", async () => {
    const app = Fastify();
    await app.register(guard, { timeout: "60s" });
    await app.register(async (scope) => {
      await scope.register(guard, options());
      scope.post("/", { config: { guard: { rateLimit: ONCE } } }, echo);
    });
    const post = async () => (await app.inject({ method: "POST", url: "/" })).statusCode;
    expect([await post(), await post()]).toEqual([200, 429]);
  });

  test("for WebSockets are refused unless their plugin came first", async () => {
    const app = await guarded();
    expect(() => app.get("/", { websocket: true }, echo)).toThrow(
      "register @fastify/websocket before the guard",
    );
  });

  test("keep their this, and answer HEAD", async () => {
    const app = (await guarded()).decorate("greeting", "hello");
    const url = await serve(
      app.get("/", function () {
        return this.greeting;
      }),
    );
    expect(textOf(await send(url, { method: "GET" }))).toBe("hello");
    expect((await send(url, { method: "HEAD" })).headers["content-length"]).toBe("5");
  });

  test("that take their connection over for another protocol get no 504 on it", async () => {
    const events = [];
    const app = await guarded({ rateLimit: { concurrency: 1 }, onEvent: (event) => events.push(event.type) });
    app.get("/", (request, reply) => {
      reply.hijack();
      request.raw.socket.write(
        "HTTP/1.1 101 Switching Protocols\r\nUpgrade: echo\r\nConnection: Upgrade\r\n\r\n",
      );
    });
    const url = await serve(app);
    const upgrade = async () =>
      (await once(request(url, { headers: { Upgrade: "echo", Connection: "Upgrade" } }).end(), "upgrade"))[1];
    // The second needs the permit of the first.
    const sockets = [await upgrade(), await upgrade()];
    expect([events, sockets.map((socket) => socket.destroyed)]).toEqual([
      ["admitted", "admitted"],
      [false, false],
    ]);
    for (const socket of sockets) socket.destroy();
  });
});

test("a replay is compressed only for a retry that accepts that", async () => {
  const url = await serve(
    (await (await guarded()).register(compress)).post("/", async () => "x".repeat(5000)),
  );
  for (const [accepted, encoding] of [
    ["gzip", "gzip"],
    ["br, gzip;q=0.5", "gzip"],
    ["gzip;q=0", undefined],
    ["", undefined],
  ]) {
    const answer = await send(url, { headers: keyed("k", { "Accept-Encoding": accepted }) });
    expect([answer.headers["content-encoding"], textOf(answer)]).toEqual([encoding, "x".repeat(5000)]);
  }
});

test.each(["identity", "gzip", "br"])("callbacks can read a body that is sent as %s", async (coding) => {
  const invalid = { error: "invalid-order", issues: Array(100).fill("amount must be positive") };
  const isInvalid = async (response) => (await response.json()).error === invalid.error;
  const app = await guarded({
    idempotency: { releaseOn: isInvalid },
    rateLimit: { ...ONCE, countIf: async (response) => !(await isInvalid(response.clone())) },
  });
  await app.register(compress);
  const url = await serve(app.post("/", async ({ body }) => (body.amount > 0 ? {} : invalid)));
  const headers = keyed("k", { ...JSON_TYPE, "Accept-Encoding": coding });
  const first = await send(url, { headers, body: '{"amount":0}' });
  expect([first.headers["content-encoding"] ?? "identity", JSON.parse(textOf(first))]).toEqual([
    coding,
    invalid,
  ]);
  expect((await send(url, { headers, body: '{"amount":5}' })).status).toBe(200);
});

test.each([
  ["returns nothing", (later) => (_request, reply) => void later(reply)],
  ["is async, and returns its reply", (later) => async (_request, reply) => later(reply) && reply],
])("a handler that %s is not finished by its 504, but by its own answer", async (_name, handlerOf) => {
  const [gate, statuses] = [newGate(), []];
  const rateLimit = { limit: 100, window: "1h", resetIf: ({ status }) => !statuses.push(status) };
  const app = await guarded({ timeout: "40ms", idempotency: false, rateLimit });
  let closed = 0;
  const later = (reply) => {
    reply.raw.on("close", () => setImmediate(() => closed++));
    return gate.pass().then(() => reply.code(401).send("no"));
  };
  await timeOut(await serve(app.post("/", handlerOf(later))), gate);
  await until(() => closed === gate.arrivals);
  gate.open();
  await until(() => statuses.length > 0);
  expect(new Set(statuses)).toEqual(new Set([401]));
});

test("a handler can await its hijacked reply, and then write", async () => {
  const app = (await guarded()).post("/", async (_request, reply) => {
    await reply.hijack();
    reply.raw.end("mine");
  });
  expect(textOf(await send(await serve(app)))).toBe("mine");
});

test("an async handler that only watches its reply, and returns nothing, is answered", async () => {
  const app = (await guarded()).post("/", async (_request, reply) => {
    reply.code(204).then(
      () => {},
      () => {},
    );
  });
  expect((await send(await serve(app))).status).toBe(204);
});

test("a callback reads an empty body that names an encoding as empty", async () => {
  const texts = [];
  const countIf = async (response) => texts.push(await response.clone().text());
  const app = await guarded({ rateLimit: { ...ONCE, countIf } });
  await send(
    await serve(app.post("/", (_request, reply) => reply.header("content-encoding", "gzip").send())),
  );
  expect(texts).toEqual([""]);
});

test("a refusal passes the onSend hooks, and has each earlier cookie once", async () => {
  const app = await guarded({ rateLimit: ONCE });
  app.addHook("onRequest", async (_request, reply) => void reply.header("Set-Cookie", "a=1"));
  app.addHook("onSend", async (_request, reply) => void reply.header("X-Hooked", "1"));
  const url = await serve(app.post("/", echo));
  await send(url);
  expect(await send(url)).toMatchObject({ status: 429, headers: { "x-hooked": "1", "set-cookie": ["a=1"] } });
});

test("a timeout is logged as a 504, a late error is reported, and close waits for its save", async () => {
  const gate = newGate();
  const [statuses, steps] = [new Set(), []];
  const onEvent = ({ type, error }) =>
    ["settled", "late-error"].includes(type) && steps.push(error?.message ?? type);
  const app = await guarded({ timeout: "40ms", onEvent });
  app
    .addHook("onResponse", async () => {})
    .addHook("onResponse", async (_request, reply) => statuses.add(reply.statusCode));
  await timeOut(
    await serve(app.post("/", () => gate.pass().then(() => Promise.reject(new Error("declined"))))),
    gate,
  );
  const closed = app.close().then(() => steps.push("closed"));
  await once(app.server, "close");
  gate.open();
  await closed;
  expect([statuses, steps]).toEqual([new Set([504]), ["settled", "declined", "closed"]]);
});

test("a handler sees its own status after its 504", async () => {
  const gate = newGate();
  const app = (await guarded({ timeout: "40ms" })).post("/", async (_request, reply) => {
    reply.code(201);
    await gate.pass();
    return { status: reply.statusCode };
  });
  const sendAgain = await timeOut(await serve(app), gate);
  gate.open();
  expect(await retry(sendAgain)).toMatchObject({ status: 201, json: { status: 201 } });
});

test.each([
  ["no head", () => {}],
  ["a head", (raw) => raw.writeHead(200)],
])(
  "an async handler that returns its hijacked reply with %s keeps its permit after a 504",
  async (_name, writeHead) => {
    const gate = newGate();
    const app = await guarded({
      timeout: "40ms",
      idempotency: false,
      rateLimit: { concurrency: 1, lease: "1h" },
    });
    app.post("/", async (_request, reply) => {
      gate.pass().then(() => reply.raw.end("late"));
      writeHead(reply.hijack().raw);
      return reply;
    });
    const url = await serve(app);
    await timeOut(url, gate);
    await until(async () => (await send(url)).status === 429);
    expect(gate.arrivals).toBe(1);
    gate.open();
    expect(await until(async () => textOf(await send(url)) === "late")).toBe(true);
  },
);

describe("a HEAD on a route that returns a Node stream", () => {
  const BODY_PERMIT = { idempotency: false, rateLimit: { concurrency: 1, until: "body" } };

  test.each([["GET"], [["GET", "HEAD"]]])(
    "destroys it under a body's permit, on a %j route",
    async (method) => {
      const stream = new PassThrough();
      stream.write("first");
      const app = (await guarded(BODY_PERMIT)).route({ method, url: "/", handler: async () => stream });
      expect((await send(await serve(app), { method: "HEAD" })).status).toBe(200);
      expect(await until(() => stream.destroyed)).toBe(true);
    },
  );

  test("destroys one that comes after a 504", async () => {
    const [gate, stream] = [newGate(), new PassThrough()];
    const app = await guarded({ ...BODY_PERMIT, timeout: "40ms" });
    const url = await serve(app.get("/", () => gate.pass().then(() => stream)));
    const head = async () => (await begin(url, { method: "HEAD" }).head).resume().statusCode;
    await until(async () => (await head()) === 504 && gate.arrivals > 0);
    gate.open();
    expect(await until(() => stream.destroyed)).toBe(true);
  });

  test("destroys one that the route's onSend hook has made", async () => {
    const stream = new PassThrough();
    const app = (await guarded(BODY_PERMIT)).get("/", { onSend: async () => stream }, async () => "plain");
    expect((await send(await serve(app), { method: "HEAD" })).status).toBe(200);
    expect(stream.destroyed).toBe(true);
  });

  test("lets an onSend hook read it to its end after the client has left", async () => {
    const stream = new PassThrough();
    let hasClosed = false;
    const onSend = (_request, reply, payload) => {
      reply.raw.once("close", () => (hasClosed = true));
      return text(payload.pipe(new PassThrough()));
    };
    const app = (await guarded(BODY_PERMIT)).get("/", { onSend }, (_request, reply) => reply.send(stream));
    const url = await serve(app.post("/", echo));
    const { disconnect } = begin(url, { method: "HEAD" });
    await until(() => stream.readableFlowing);
    disconnect();
    await until(() => hasClosed);
    expect((await send(url)).status).toBe(429);
    stream.end("last");
    await until(async () => (await send(url)).status === 200);
    expect(stream.readableEnded).toBe(true);
  });

  test("is answered if that stream is the request itself", async () => {
    const app = (await guarded(BODY_PERMIT)).get("/", async (request) => request.raw);
    expect((await send(await serve(app), { method: "HEAD" })).status).toBe(200);
  });

  test("does not take a model with a destroy method for one", async () => {
    const model = { destroy: vi.fn() };
    const app = await guarded(BODY_PERMIT);
    app.get("/", { onSend: async () => "a,b" }, (_request, reply) => reply.type("text/csv").send(model));
    expect((await send(await serve(app), { method: "HEAD" })).headers["content-length"]).toBe("3");
    expect(model.destroy).not.toHaveBeenCalled();
  });

  test("leaves it for Fastify to drain under any other limit", async () => {
    const stream = new PassThrough();
    const app = await guarded({ idempotency: false, rateLimit: { concurrency: 1 } });
    const url = await serve(app.get("/", async () => stream).post("/", echo));
    expect((await send(url, { method: "HEAD" })).status).toBe(200);
    await send(url);
    expect([stream.destroyed, stream.readableFlowing]).toEqual([false, true]);
  });
});

test("a stream that is returned after a 504, with no key, frees its permit", async () => {
  const gate = newGate();
  const app = await guarded({
    timeout: "40ms",
    idempotency: false,
    rateLimit: { concurrency: 1, lease: "1h" },
  });
  app.post("/", () => gate.pass().then(() => new Response("late")));
  const url = await serve(app);
  await timeOut(url, gate);
  gate.open();
  expect(await until(async () => textOf(await send(url)) === "late")).toBe(true);
});

test("an error that is only our abort coming back is not stored as the result", async () => {
  const gate = newGate();
  gate.open();
  const app = await guarded({ timeout: { after: "40ms", grace: "1ms" }, idempotency: { lease: "100ms" } });
  app.post("/", async ({ guard: { signal } }) => {
    await Promise.all([gate.pass(), once(signal, "abort")]);
    signal.throwIfAborted();
  });
  const sendAgain = await timeOut(await serve(app), gate);
  expect((await retry(sendAgain)).json.code).toBe("idempotency-outcome-unknown");
});

test.for([
  [false, [200, 429], []],
  ["127.0.0.1", [200, 200], []],
  [true, [200, 200], ["trusts-every-proxy"]],
])("limits count by request.ip under trustProxy: %j", async ([trustProxy, expected, topics]) => {
  const warnings = [];
  const onEvent = (event) => event.type === "warning" && warnings.push(event.topic);
  const url = await serve(
    (await guarded({ user: undefined, rateLimit: ONCE, onEvent }, { trustProxy })).post("/", echo),
  );
  const statuses = [];
  for (const from of ["192.0.2.1", "192.0.2.2"])
    statuses.push((await send(url, { headers: { "X-Forwarded-For": from } })).status);
  expect([statuses, warnings]).toEqual([expected, topics]);
});

test("over HTTP/2, a late result is kept too", async () => {
  const gate = newGate();
  const app = await guarded({ timeout: "40ms" }, { http2: true });
  const session = connect(await serve(app.post("/", (request) => gate.pass().then(() => request.body))));
  async function post(key) {
    const stream = session.request({ ":method": "POST", ...keyed(key, JSON_TYPE) }).end("[1]");
    return { status: (await once(stream, "response"))[0][":status"], text: await text(stream) };
  }
  const key = await until(async () => {
    const fresh = crypto.randomUUID();
    return (await post(fresh)).status === 504 && gate.arrivals > 0 && fresh;
  });
  gate.open();
  expect(await retry(() => post(key))).toEqual({ status: 200, text: "[1]" });
  session.close();
});

test("over HTTP/2, a response can have trailers", async () => {
  const app = await guarded({}, { http2: true });
  app.get("/", (_request, reply) => reply.trailer("x-sum", async () => "7").send("body"));
  const session = connect(await serve(app));
  const [trailers] = await once(session.request().resume(), "trailers");
  expect(trailers["x-sum"]).toBe("7");
  session.close();
});
