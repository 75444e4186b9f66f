/** Over a real socket, where @hono/node-server has its own Request and Response and the adapter its shortcuts. */
import { connect } from "node:net";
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
