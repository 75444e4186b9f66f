import { once } from "node:events";
import { createServer } from "node:http";
import { brotliCompressSync, deflateSync, gzipSync } from "node:zlib";
import { cors } from "hono/cors";
import { requestId } from "hono/request-id";
import { afterAll, beforeAll, expect, it } from "vitest";
import { guarded, outcome } from "../support/app.ts";
import { onBothStores } from "../support/stores.ts";

const COMPRESS = { gzip: gzipSync, br: brotliCompressSync, deflate: deflateSync };
const upstream = createServer(({ url }, response) => {
  response.writeHead(200, { "content-encoding": url.slice(1) }).end(COMPRESS[url.slice(1)]("from upstream"));
});
beforeAll(() => once(upstream.listen(0, "127.0.0.1"), "listening"));
afterAll(() => upstream.close());
const fetchUpstream = (encoding) => fetch(`http://127.0.0.1:${upstream.address().port}/${encoding}`);

const hex = async (response) => Buffer.from(await response.arrayBuffer()).toString("hex");
const streamOf = (...chunks) => ReadableStream.from(chunks.map((chunk) => Buffer.from(chunk)));
const encoded = (encoding) => [
  () => new Response(COMPRESS[encoding]("packed"), { headers: { "content-encoding": encoding } }),
  COMPRESS[encoding]("packed"),
  encoding,
];
const big = Buffer.alloc(2 ** 20, "\u0001é");

const RESPONSES = {
  "a 204": [() => new Response(null, { status: 204 }), ""],
  "an empty 200": [() => new Response(""), ""],
  "binary bytes": [() => new Response(new Uint8Array([0x89, 0xff, 0, 1])), [0x89, 0xff, 0, 1]],
  "text with a BOM and no type": [() => new Response(Buffer.from("\uFEFFé\u0000")), "\uFEFFé\u0000"],
  "a body of exactly the limit": [() => new Response(big), big],
  "a status text": [() => new Response("", { status: 418, statusText: "Short And Stout" }), ""],
  "a redirect": [() => Response.redirect("https://shop.example/done", 303), ""],
  "a short stream": [() => new Response(streamOf("a", "b", "c")), "abc"],
  ...Object.fromEntries(Object.keys(COMPRESS).map((encoding) => [`a ${encoding} body`, encoded(encoding)])),
  ...Object.fromEntries(
    Object.keys(COMPRESS).map((encoding) => [
      `a fetched ${encoding} body`,
      [() => fetchUpstream(encoding), "from upstream"],
    ]),
  ),
};

onBothStores((makeStore) => {
  const keyed = (handler, options = {}, before = []) =>
    guarded({ store: makeStore(), idempotency: options }, handler, before);

  it.each(Object.keys(RESPONSES))("gives %s alike on the first call and the replay", async (name) => {
    const [respond, body, encoding = null] = RESPONSES[name];
    const api = keyed(respond);
    const [original, first, replay] = [await respond(), await api.post(), await api.post()];
    for (const response of [first, replay]) {
      expect([response.status, response.statusText]).toEqual([original.status, original.statusText]);
      expect(await hex(response)).toBe(Buffer.from(body).toString("hex"));
      expect(response.headers.get("content-encoding")).toBe(encoding);
      for (const header of ["location", "content-type"])
        expect(response.headers.get(header)).toBe(original.headers.get(header));
    }
    expect([await outcome(replay), api.runs]).toEqual([`${original.status} replayed`, 1]);
  });

  it("gives cookies to the first caller, and neither stores nor replays them", async () => {
    const store = makeStore();
    const payloads = [];
    const spying = { ...store, settle: (...args) => payloads.push(args[3]) && store.settle(...args) };
    const headers = [
      ["set-cookie", "a=secret"],
      ["set-cookie", "b=secret"],
      ["x-request-id", "secret"],
    ];
    const api = guarded({ store: spying, idempotency: true }, () => new Response("ok", { headers }));
    expect((await api.post()).headers.getSetCookie()).toEqual(["a=secret", "b=secret"]);
    expect(JSON.stringify([payloads, ...(await api.post()).headers])).not.toContain("secret");
    expect(payloads).toHaveLength(1);
  });

  it("gives a replay this request's outer headers, not the first's", async () => {
    const tag = (c, next) => {
      if (c.req.header("x-tag")) c.header("x-tagged", "yes");
      return next();
    };
    const api = keyed(undefined, {}, [tag, requestId(), cors({ origin: (origin) => origin })]);
    const first = await api.post({ headers: { origin: "https://a.example", "x-tag": "1" } });
    const replay = await api.post({ headers: { origin: "https://b.example" } });
    expect(replay.headers.get("access-control-allow-origin")).toBe("https://b.example");
    expect(replay.headers.get("access-control-expose-headers")).toBe("Idempotent-Replayed");
    expect([first.headers.get("x-tagged"), replay.headers.get("x-tagged")]).toEqual(["yes", null]);
    expect([first.headers.get("x-request-id"), null]).not.toContain(replay.headers.get("x-request-id"));
  });

  it.each([
    ["an event stream", { "content-type": "text/event-stream" }, 1],
    ["a body that says it is too large", { "content-length": "9999" }, 1],
    ["a body that turns out too large", {}, 11],
  ])("passes %s through before it ends, and answers a retry with 410", async (_name, headers, size) => {
    const { readable, writable } = new TransformStream();
    const writer = writable.getWriter();
    writer.write(Buffer.alloc(size, "a"));
    const api = keyed(
      () => new Response(readable, { status: 201, headers: { ...headers, location: "/files/1" } }),
      { maxResponseBytes: 10 },
    );
    const first = await api.post();
    expect(await (await api.post()).json()).toMatchObject({
      status: 410,
      code: "idempotency-response-unavailable",
      originalStatus: 201,
      location: "/files/1",
    });
    writer.write(Buffer.from("end")).then(() => writer.close());
    expect([await first.text(), api.runs]).toEqual([`${"a".repeat(size)}end`, 1]);
  });

  it("lets a stream that breaks break for the first caller, and replays none of it", async () => {
    async function* broken() {
      yield Buffer.from("half");
      throw new Error("broken");
    }
    const api = keyed(() => new Response(ReadableStream.from(broken())));
    await expect((await api.post()).text()).rejects.toThrow("broken");
    expect(await outcome(api.post())).toBe("410 idempotency-response-unavailable");
  });

  it("stops buffering a stream that is still open at maxRun, and loses none of it", async () => {
    const { readable, writable } = new TransformStream();
    const writer = writable.getWriter();
    writer.write(Buffer.from("a"));
    const first = await keyed(() => new Response(readable), { maxRun: 20 }).post();
    writer.write(Buffer.from("b")).then(() => writer.close());
    expect(await first.text()).toBe("ab");
  });

  it.each([
    ["new Response()", () => new Response()],
    ["a fetched response", () => fetchUpstream("gzip")],
    ["a redirect", () => Response.redirect("https://shop.example/")],
  ])("adds RateLimit fields to %s", async (_name, handler) => {
    const api = guarded({ store: makeStore(), rateLimit: { limit: 5, window: "1m" } }, handler);
    expect((await api.get()).headers.get("ratelimit")).toBe('"5-in-60s";r=4;t=60');
  });
});
