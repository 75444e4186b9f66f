/** `requestListener` inside a server that is somebody else's. */

import { once } from "node:events";
import { createServer } from "node:http";
import { gzipSync } from "node:zlib";
import { guard } from "edgeward/hono";
import { requestListener } from "edgeward/node";
import { redisStore } from "edgeward/redis";
import express from "express";
import { Hono } from "hono";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { until } from "../support/until.ts";
import createApp from "./fixtures/app.ts";
import { begin, send } from "./support/http.ts";
import { useStage } from "./support/stage.ts";

const stage = useStage();

async function listen(handler) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}` };
}

const HOSTS = {
  "node:http": (listener) => listener,
  Express: (listener) => express().use(listener),
  "Express, behind express.json()": (listener) => express().use(express.json(), listener),
  "Express, behind express.raw()": (listener) => express().use(express.raw({ type: "*/*" }), listener),
  "Express, behind express.text()": (listener) => express().use(express.text({ type: "*/*" }), listener),
};

describe.each(Object.entries(HOSTS))("in %s", (_name, host) => {
  test("a repeat is replayed, and another body is a conflict", async () => {
    const call = stage.call(await listen(host(requestListener(createApp(stage.env)))), "gated");
    call.gate.open();
    const first = await call.send();
    expect(first).toMatchObject({ status: 201, json: { body: { amount: 5 } } });
    expect(await call.send()).toMatchObject({ replayed: true, json: first.json });
    expect((await call.send({ body: '{"amount":6}' })).status).toBe(422);
  });

  test("drain() waits until a result that comes after its 504 is saved", async () => {
    const listener = requestListener(createApp(stage.env));
    const [call, answer] = await stage.timeOut(await listen(host(listener)), "gated");
    expect(answer.status).toBe(504);
    const onDrained = vi.fn();
    const drained = listener.drain().then(onDrained);
    await call.gate.reached();
    await call.runs();
    expect(onDrained).not.toHaveBeenCalled();
    call.gate.open();
    await drained;
    expect(await call.send()).toMatchObject({ status: 201, replayed: true });
  });
});

describe("in Express", () => {
  function echo() {
    const store = redisStore({ url: stage.redis.url, token: stage.redis.token, timeout: "20s" });
    const app = new Hono().use(guard({ store, user: () => "alice", idempotency: true }));
    return requestListener(app.post("/echo", async (c) => c.text(await c.req.text())));
  }

  test("an app is mounted under a path, which counts as a part of the request", async () => {
    const listener = echo();
    const app = express().use("/v1", listener).use("/v2", listener);
    const { url } = await listen(app.get("/own", (_request, response) => response.json("express")));
    const headers = { "Idempotency-Key": "mounted" };
    expect((await send(`${url}/v1/echo`, { headers })).status).toBe(200);
    expect((await send(`${url}/v2/echo`, { headers })).status).toBe(422);
    expect((await send(`${url}/own`, { method: "GET" })).json).toBe("express");
  });

  test("a body that a parser has made unrecoverable is an error that names the cure", async () => {
    const logged = vi.spyOn(console, "error").mockImplementation(() => {});
    onTestFinished(() => logged.mockRestore());
    const { url } = await listen(express().use(express.urlencoded(), echo()));
    const headers = { "Content-Type": "application/x-www-form-urlencoded", "Idempotency-Key": "form" };
    expect((await send(`${url}/echo`, { headers, body: "a=1" })).status).toBe(500);
    expect(logged.mock.calls[0][0].message).toContain("Mount requestListener before it");
  });

  test("a JSON string behind a lenient express.json() keeps its quotes", async () => {
    const { url } = await listen(express().use(express.json({ strict: false }), echo()));
    const headers = { "Content-Type": "application/json", "Idempotency-Key": "string" };
    expect(`${(await send(`${url}/echo`, { headers, body: '"text"' })).bytes}`).toBe('"text"');
  });

  test.each([
    ["a BOM", {}, '\uFEFF{"a":1}'],
    ["gzip", { "Content-Encoding": "gzip" }, gzipSync('{"a":1}')],
  ])(
    "JSON with %s behind express.text() is that JSON, under headers that fit it",
    async (_name, sent, body) => {
      const app = new Hono().post("/", async (c) =>
        c.json([await c.req.json(), c.req.header("content-length"), c.req.header("content-encoding")]),
      );
      const { url } = await listen(express().use(express.text({ type: "*/*" }), requestListener(app)));
      const headers = { "Content-Type": "application/json", ...sent };
      expect((await send(url, { headers, body })).json).toEqual([{ a: 1 }, "7", null]);
    },
  );

  test("cookies, Vary and exposed headers from earlier middleware are sent beside the app's", async () => {
    const earlier = (_request, response, next) => {
      response.cookie("a", "1").cookie("b", "2").vary("Origin").set("Access-Control-Expose-Headers", "X-A");
      next();
    };
    const own = { "Set-Cookie": "c=3", Vary: "Accept", "Access-Control-Expose-Headers": "X-B" };
    const app = new Hono().post("/own", (c) => c.text("", 200, own)).post("/none", (c) => c.text(""));
    const { url } = await listen(express().use(earlier, requestListener(app)));
    expect((await send(`${url}/own`)).headers).toMatchObject({
      "set-cookie": ["a=1; Path=/", "b=2; Path=/", "c=3"],
      vary: "Origin, Accept",
      "access-control-expose-headers": "X-A, X-B",
    });
    expect((await send(`${url}/none`)).headers["set-cookie"]).toEqual(["a=1; Path=/", "b=2; Path=/"]);
  });

  test("a response that the app gives out twice carries only each caller's own cookies", async () => {
    const signedOut = new Response(null, { status: 204, headers: { "Set-Cookie": "token=" } });
    const session = (request, response, next) => response.cookie("sid", request.query.user) && next();
    const { url } = await listen(
      express().use(
        session,
        requestListener(() => signedOut),
      ),
    );
    await send(`${url}?user=alice`);
    expect((await send(`${url}?user=bob`)).headers["set-cookie"]).toEqual(["sid=bob; Path=/", "token="]);
  });

  test("a gzipped body that express.json() has kept as rawBody is not labelled as gzipped", async () => {
    const verify = (request, _response, rawBody) => Object.assign(request, { rawBody });
    const app = async (request) =>
      Response.json([await request.text(), request.headers.get("content-encoding")]);
    const { url } = await listen(express().use(express.json({ verify }), requestListener(app)));
    const headers = { "Content-Type": "application/json", "Content-Encoding": "gzip" };
    expect((await send(url, { headers, body: gzipSync("[ 1 ]") })).json).toEqual(["[ 1 ]", null]);
  });

  test("a client that left during earlier middleware has an aborted signal", async () => {
    const untilGone = (_request, response, next) => {
      response.on("close", () => setImmediate(next));
      client.disconnect();
    };
    const app = vi.fn(() => new Response());
    const { url } = await listen(express().use(untilGone, requestListener(app)));
    const client = begin(url, { method: "GET" });
    await until(() => app.mock.calls.length);
    expect(app.mock.calls[0][0].signal.aborted).toBe(true);
  });

  test("an empty body behind express.json() stays empty", async () => {
    const { url } = await listen(express().use(express.json(), echo()));
    const headers = { "Content-Type": "application/json", "Idempotency-Key": "empty" };
    expect(await send(`${url}/echo`, { headers })).toMatchObject({ status: 200, bytes: Buffer.alloc(0) });
  });
});
