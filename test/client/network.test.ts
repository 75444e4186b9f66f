/** What a scripted `fetch` cannot show: each runtime's own, over real sockets. */
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { launch, RUNTIMES } from "../runtimes/launch.ts";
import { send } from "../runtimes/support/http.ts";
import { until } from "../support/until.ts";

const UNKNOWN = '{"code":"idempotency-outcome-unknown"}';
const seen = {};
const closed = new Set();
const callers = {};

const ROUTES = {
  flaky(response, count) {
    if (count === 1) response.destroy();
    else if (count === 2) response.writeHead(503).write("never ends");
    else response.writeHead(201).end("paid");
  },
  unknown: (response) => response.writeHead(500, { "content-type": "application/problem+json" }).end(UNKNOWN),
  moved: (response) => response.writeHead(307, { location: "zipped" }).end(),
  zipped: (response) =>
    response.writeHead(200, { "content-encoding": "gzip" }).end(gzipSync("x".repeat(200_000))),
  forward: (response) => response.writeHead(307, { location: "echo" }).end(),
  echo: (response, _count, { type, body }) => response.end(JSON.stringify({ type, body })),
  stall: (response) => response.writeHead(200).write("part"),
};

const server = createServer(async (request, response) => {
  const { url, headers } = request;
  seen[url] ??= [];
  const body = await text(request);
  const count = seen[url].push(`${headers["idempotency-key"]} ${body}`);
  response.on("close", () => closed.add(`${url} ${count}`));
  ROUTES[url.split("/")[2]](response, count, { type: headers["content-type"], body });
});

beforeAll(async () => {
  await once(server.listen(0, "127.0.0.1"), "listening");
  const env = { UPSTREAM: `http://127.0.0.1:${server.address().port}` };
  await Promise.all(
    RUNTIMES.map(
      async (runtime) => (callers[runtime] = await launch(runtime, "test/client/fixtures/caller.ts", env)),
    ),
  );
});
afterAll(async () => {
  await Promise.all(Object.values(callers).map((caller) => caller.stop()));
  server.close().closeAllConnections();
});

describe.each(RUNTIMES)("over the network on %s", (runtime) => {
  const call = async (route) => (await send(`${callers[runtime].url}/${runtime}/${route}`)).json;

  test("a reset and a 503 are retried with one key and body, and the 503's connection is freed", async () => {
    expect(await call("flaky")).toMatchObject({ status: 201, text: "paid" });
    const attempts = seen[`/${runtime}/flaky`];
    expect(attempts).toEqual([expect.stringMatching(/^[\w-]{36} order$/), attempts[0], attempts[0]]);
    await until(() => closed.has(`/${runtime}/flaky 2`));
  });

  test("an unknown outcome is sent once, and its body can be read", async () => {
    expect(await call("unknown")).toMatchObject({ status: 500, text: UNKNOWN });
    expect(seen[`/${runtime}/unknown`]).toHaveLength(1);
  });

  test("a redirected, compressed response keeps its URL and its text", async () => {
    const { redirected, url, text } = await call("moved");
    expect([redirected, new URL(url).pathname, text.length]).toEqual([true, `/${runtime}/zipped`, 200_000]);
  });

  describe.each(["keyed", "unkeyed"])("a POST that meets a 307, %s,", (keying) => {
    async function echoed(kind) {
      const { status, text } = await call(`forward?body=${kind}&${keying}`);
      expect(status, text).toBe(200);
      return JSON.parse(text);
    }

    test("keeps its form", async () => {
      const { type, body } = await echoed("form");
      const form = await new Response(body, { headers: { "content-type": type } }).formData();
      expect([form.get("item"), await form.get("note").text()]).toEqual(["tea", "no milk"]);
    });

    test.each([
      ["bytes", { body: "order" }],
      ["buffer", { body: "order" }],
      ["blob", { body: "order", type: "text/x-order" }],
      ["parameters", { body: "item=tea", type: expect.stringContaining("x-www-form-urlencoded") }],
    ])("keeps a body of %s, and its type", async (kind, expected) => {
      expect(await echoed(kind)).toEqual(expected);
    });
  });

  test("an abort after the headers fails the body and frees the connection", async () => {
    expect(await call("stall")).toMatchObject({ status: 200, text: "stop" });
    await until(() => closed.has(`/${runtime}/stall 1`));
  });
});
