/** Over a real socket, where @hono/node-server has its own Request and Response and the adapter its shortcuts. */
import { once } from "node:events";
import * as http2 from "node:http2";
import { connect } from "node:net";
import { getRequestListener } from "@hono/node-server";
import { memoryStore } from "edgeward";
import { serve } from "edgeward/node";
import { bodyLimit } from "hono/body-limit";
import { streamText } from "hono/streaming";
import { expect, it, onTestFinished } from "vitest";
import { guarded, outcome } from "../support/app.ts";
import { until } from "../support/time.ts";

async function served(handler, idempotency = {}, before = []) {
  const api = guarded({ store: memoryStore(), idempotency }, handler, before);
  const server = await serve(api.app, { port: 0, stopOnSignal: false });
  onTestFinished(server.close);
  const headers = { "x-user": "alice", "idempotency-key": "k1", "content-type": "application/json" };
  const post = (body = "{}") => fetch(server.url, { method: "POST", headers, body, duplex: "half" });
  return Object.assign(api, { post, port: new URL(server.url).port });
}

it.each([
  ["a chunked response", (c) => streamText(c, (stream) => stream.write("é")), "é"],
  ["text", (c) => c.text("é"), "é"],
  ["long text", (c) => c.text("é".repeat(200_000)), "é".repeat(200_000)],
  ["bytes", (c) => c.body(new TextEncoder().encode("é")), "é"],
])("sends %s whole, and replays it", async (_name, handler, text) => {
  const { post } = await served(handler);
  const [first, retry] = [await post(), await post()];
  expect([await first.text(), await retry.text(), await outcome(retry)]).toEqual([
    text,
    text,
    "200 replayed",
  ]);
});

it("measures a response in bytes, not characters", async () => {
  const { post } = await served((c) => c.text("ééé"), { maxResponseBytes: 5 });
  expect([await (await post()).text(), await outcome(post())]).toEqual([
    "ééé",
    "410 idempotency-response-unavailable",
  ]);
});

it.each([
  ["untouched", []],
  ["that middleware has opened", [bodyLimit({ maxSize: 1e6 })]],
])("leaves a body %s readable through Hono and through raw", async (_name, before) => {
  const read = async (c) =>
    c.json([await c.req.json(), (await c.req.arrayBuffer()).byteLength, await c.req.raw.json()]);
  const value = "x".repeat(200_000);
  const { post } = await served(read, {}, before);
  expect(await (await post(JSON.stringify(value))).json()).toEqual([value, 200_002, value]);
});

it("refuses a body with no length once it passes the limit", async () => {
  const api = await served(undefined, { maxRequestBytes: 10 });
  const body = new ReadableStream({ start: (controller) => controller.enqueue(new Uint8Array(11)) });
  expect([await outcome(api.post(body)), api.runs]).toEqual(["413 request-too-large", 0]);
});

it("claims nothing when an upload breaks off", async () => {
  const seen = [];
  const watch = (c, next) => seen.push("arrived") && next().then(() => seen.push(c.error.code));
  const api = await served(undefined, {}, [(c, next) => (seen.length === 0 ? watch(c, next) : next())]);
  const socket = connect(api.port, "127.0.0.1");
  socket.write(
    "POST / HTTP/1.1\r\nHost: a\r\nX-User: alice\r\nIdempotency-Key: k1\r\nContent-Length: 9\r\n\r\n{",
  );
  await until(() => seen.length === 1);
  socket.resetAndDestroy();
  await until(() => seen.length === 2);
  expect([seen[1], await outcome(api.post()), api.runs]).toEqual(["ECONNRESET", "201", 1]);
});

/** Authentication that takes until the first client has left. `ended` is the first request's error code or status. */
function slowAuthentication() {
  const first = { hasArrived: false, ended: undefined };
  async function authenticate(c, next) {
    if (first.hasArrived) return next();
    first.hasArrived = true;
    await new Promise((resolve) => (c.env.incoming ?? c.env.connection).on("close", resolve));
    await next();
    first.ended = c.error?.code ?? c.res.status;
  }
  return [first, authenticate];
}

it.each([
  ["half of its body", "Content-Length: 2\r\n\r\n{", [], "request-incomplete", "201"],
  ["one chunk", "Transfer-Encoding: chunked\r\n\r\n1\r\n{\r\n", [], "request-incomplete", "201"],
  [
    "one chunk, for middleware to read",
    "Transfer-Encoding: chunked\r\n\r\n1\r\n{\r\n",
    [bodyLimit({ maxSize: 1e6 })],
    expect.stringMatching(/request-incomplete|ECONNRESET/),
    "201",
  ],
  ["all of its body", "Content-Length: 2\r\n\r\n{}", [], 201, "201 replayed"],
])(
  "runs once for a client that sent %s and left before the guard",
  async (_name, rest, between, ended, retry) => {
    const [first, authenticate] = slowAuthentication();
    const api = await served(undefined, {}, [authenticate, ...between]);
    const socket = connect(api.port, "127.0.0.1");
    socket.write(
      `POST / HTTP/1.1\r\nHost: a\r\nX-User: alice\r\nIdempotency-Key: k1\r\nContent-Type: application/json\r\n${rest}`,
    );
    await until(() => first.hasArrived);
    socket.destroy();
    await until(() => first.ended);
    expect([first.ended, await outcome(api.post()), api.runs]).toEqual([ended, retry, 1]);
  },
);

it("claims nothing for an HTTP/2 upload that was cancelled before the guard", async () => {
  const [first, authenticate] = slowAuthentication();
  const api = guarded({ store: memoryStore(), idempotency: true }, undefined, [authenticate]);
  const server = http2.createServer(getRequestListener(api.app.fetch)).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => server.close());
  const session = http2.connect(`http://127.0.0.1:${server.address().port}`);
  session.request({ ":method": "POST", "x-user": "alice", "idempotency-key": "k1" }).write("{");
  await until(() => first.hasArrived);
  session.destroy();
  await until(() => first.ended);
  expect([first.ended, api.runs]).toEqual(["request-incomplete", 0]);
});

it.each(["Content-Length: 2\r\n\r\n{", "Transfer-Encoding: chunked\r\n\r\n1\r\n{\r\n"])(
  "claims nothing for a broken upload when the app is not given Node's bindings: %j",
  async (rest) => {
    const [first, authenticate] = slowAuthentication();
    const api = guarded({ store: memoryStore(), idempotency: true }, undefined, [authenticate]);
    const app = (request, { env }) => api.app.fetch(request, { connection: env.incoming });
    const server = await serve(app, { port: 0, stopOnSignal: false });
    onTestFinished(server.close);
    const socket = connect(new URL(server.url).port, "127.0.0.1");
    socket.write(`POST / HTTP/1.1\r\nHost: a\r\nX-User: alice\r\nIdempotency-Key: k1\r\n${rest}`);
    await until(() => first.hasArrived);
    socket.destroy();
    await until(() => first.ended);
    expect([first.ended, api.runs]).toEqual(["request-incomplete", 0]);
  },
);
