/** What requests on Node can do to their connection, and it to them. */
import { EventEmitter } from "node:events";
import { connect } from "node:net";
import { Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { createLimiter, memoryStore } from "edgeward";
import { guard as expressGuard } from "edgeward/express";
import { guard as fastifyGuard } from "edgeward/fastify";
import { guard as honoGuard } from "edgeward/hono";
import { serve as serveOnNode } from "edgeward/node";
import express5 from "express";
import express4 from "express4";
import Fastify from "fastify";
import { Hono } from "hono";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { listen as listenExpress } from "../hosts/apps/express.ts";
import { listen as listenFastify } from "../hosts/apps/fastify.ts";
import { begin, send } from "../runtimes/support/http.ts";
import { eventually } from "../support/time.ts";
import { options } from "./support.ts";

const onExpress = (express) => async (guardOptions, handler) => {
  const app = express().use(expressGuard(guardOptions), (req, res) => handler(req, res, req.guard));
  const served = await listenExpress(app);
  onTestFinished(served.close);
  return served.url;
};

/** Each serves `handler(message, response, state)` at every path, with the body unread. */
const SERVERS = {
  "Express 4": onExpress(express4),
  "Express 5": onExpress(express5),
  async Fastify(guardOptions, handler) {
    const app = Fastify({ forceCloseConnections: true });
    onTestFinished(() => app.close());
    await app.register(fastifyGuard, guardOptions);
    app.addContentTypeParser("*", (_request, _body, done) => done(null));
    app.all("/*", (request, reply) => void handler(request.raw, reply.hijack().raw, request.guard));
    return (await listenFastify(app)).url;
  },
};

const UPLOAD = { headers: { "Content-Type": "application/x-rows" }, body: Buffer.alloc(30_000) };

const failToRead = {
  pipeline: (message) => pipeline(message, new Writable({ write: (_row, _type, done) => done(new Error()) })),
  async iteration(message) {
    for await (const _row of message) throw new Error();
  },
};

function openStream(_message, response) {
  response.writeHead(200, { "Content-Type": "text/event-stream" }).flushHeaders();
  response.write("data: 1\n\n");
}

describe.each(Object.entries(SERVERS))("%s", (_name, serve) => {
  test.each(Object.keys(failToRead))(
    "a handler can still answer once its %s of the body fails",
    async (way) => {
      const url = await serve(options(), (message, response) =>
        failToRead[way](message).catch((error) => response.writeHead(error.message ? 500 : 400).end()),
      );
      expect((await send(url, UPLOAD)).status).toBe(400);
    },
  );

  test("HEAD gets the head of a stream that stays open", async () => {
    const url = await serve(options(), openStream);
    expect((await begin(url, { method: "HEAD" }).head).statusCode).toBe(200);
  });
});

/** Each request opens a stream, and `onOpen` is given what emits its `close`. */
async function serveHono(guardOptions, onOpen) {
  const app = new Hono().use(honoGuard(guardOptions)).get("/", (c) => {
    const stream = new EventEmitter();
    onOpen(stream, c.var.guard);
    return c.body(new ReadableStream({ cancel: () => void stream.emit("close") }));
  });
  const server = await serveOnNode(app, { port: 0, hostname: "127.0.0.1" });
  onTestFinished(() => server.close());
  return server.url;
}

const streaming = (serve) => (guardOptions, onOpen) =>
  serve(guardOptions, (message, response, state) => {
    onOpen(response, state);
    openStream(message, response);
  });

test.each([...Object.entries(SERVERS).map(([name, serve]) => [name, streaming(serve)]), ["Hono", serveHono]])(
  "%s: requests that are queued behind another are told that the client has left",
  async (_name, serve) => {
    const [store, policy, count] = [memoryStore(), { concurrency: 20, until: "body" }, 12];
    const freePermits = async () => (await createLimiter({ store, policy }).usage("ada"))[0].remaining;
    const warn = vi.spyOn(process, "emitWarning");
    onTestFinished(() => warn.mockRestore());
    const seen = { opened: 0, closed: 0, aborted: 0 };
    const url = await serve(options({ store, rateLimit: policy }), (stream, { signal }) => {
      seen.opened++;
      stream.on("close", () => seen.closed++);
      signal.addEventListener("abort", () => seen.aborted++);
    });

    const socket = connect(Number(new URL(url).port), "127.0.0.1").resume();
    socket.write("GET / HTTP/1.1\r\nHost: shop\r\n\r\n".repeat(count));
    await eventually(() => seen.opened).toBe(count);
    expect(await freePermits()).toBe(20 - count);
    socket.destroy();
    await eventually(freePermits).toBe(20);
    await eventually(() => seen).toEqual({ opened: count, closed: count, aborted: count });
    expect(warn).not.toHaveBeenCalled();
  },
);
