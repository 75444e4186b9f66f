import { once } from "node:events";
import { Agent, createServer } from "node:http";
import { connect } from "node:net";
import { gracefulClose } from "edgeward/node";
import { expect, onTestFinished, test } from "vitest";
import { begin } from "./support/http.ts";

/** A server whose responses the test writes. */
async function start() {
  const server = createServer().listen(0, "127.0.0.1");
  const close = gracefulClose(server);
  await once(server, "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const { port } = server.address();
  async function request() {
    const client = begin(`http://127.0.0.1:${port}`, { agent: new Agent({ keepAlive: true }) });
    const [, response] = await once(server, "request");
    return { client, response };
  }
  return { server, port, close, request };
}

test("tells a keep-alive client that its response is the last", async () => {
  const { close, request } = await start();
  const { client, response } = await request();
  const closing = close();
  response.end("last");
  expect(await client.answer()).toMatchObject({
    headers: { connection: "close" },
    bytes: Buffer.from("last"),
  });
  expect(close()).toBe(closing);
  await closing;
});

test("sends all of a response that had begun, and then ends its connection", async () => {
  const { server, close, request } = await start();
  server.keepAliveTimeout = 600_000;
  const { client, response } = await request();
  response.end(Buffer.alloc(32 * 2 ** 20));
  const closing = close();
  expect(response.writableFinished).toBe(false);
  const { headers, bytes } = await client.answer();
  expect([headers.connection, bytes.length]).toEqual(["keep-alive", 32 * 2 ** 20]);
  await closing;
});

test("sends all of a response to a request whose body was not read", async () => {
  const { server, port, close } = await start();
  const socket = connect(port, "127.0.0.1");
  socket.write(`POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 300000\r\n\r\n${"x".repeat(300_000)}`);
  const [, response] = await once(server, "request");
  const closing = close();
  await once(response.end(Buffer.alloc(500_000, "#")), "close");
  await closing;
  expect((await socket.toArray()).join("").replace(/^[^#]*/, "").length).toBe(500_000);
});

test("answers both of two pipelined requests", async () => {
  const { server, port, close } = await start();
  const responses = [];
  const arrived = new Promise((resolve) => {
    server.on("request", (_request, response) => responses.push(response) === 2 && resolve());
  });
  const socket = connect(port, "127.0.0.1");
  socket.write("GET / HTTP/1.1\r\nHost: a\r\n\r\n".repeat(2));
  await arrived;
  const closing = close();
  await once(responses[0].end("one"), "close");
  responses[1].end("two");
  expect((await socket.toArray()).join("")).toMatch(/keep-alive.*one.*Connection: close.*two$/s);
  await closing;
});

test("refuses what is not a server, such as an Express app", () => {
  expect(() => gracefulClose(() => {})).toThrow("server must be a node:http or node:https server");
});
