/** Requests and responses as servers, proxies and handlers really make them. */

import { once } from "node:events";
import { createServer } from "node:http";
import { brotliCompressSync, brotliDecompressSync, deflateRawSync, deflateSync, gzipSync } from "node:zlib";
import { createGuard, memoryStore, runOnce } from "edgeward";
import { rateLimit } from "edgeward/hono";
import { describe, expect, it, onTestFinished } from "vitest";
import { guarded, outcome, user } from "../support/app.ts";
import { seeded } from "../support/seeded.ts";
import { onBothStores } from "../support/stores.ts";

const keyed = (handler, options = {}) =>
  guarded({ store: memoryStore(), idempotency: true, ...options }, handler);

it.each([10, 100_000])("guards a request of %i bytes that is wrapped in a Proxy", async (size) => {
  const guard = createGuard({ store: memoryStore(), user: () => 1, idempotency: true });
  const body = "x".repeat(size);
  const send = () => {
    const request = new Request("https://shop.example/", {
      method: "POST",
      headers: { "idempotency-key": "k" },
      body,
    });
    // Like a request with private fields, this one hides its internals from the Request constructor.
    const get = (_target, name) => (typeof name === "symbol" ? undefined : request[name]);
    return guard(
      new Proxy(Object.create(Request.prototype), { get }),
      async (inner) => new Response(await inner.text()),
    );
  };
  expect([await (await send()).text(), await outcome(send())]).toEqual([body, "200 replayed"]);
});

it("gives the form of a multipart body whose boundary contains json", async () => {
  const body = '--json\r\nContent-Disposition: form-data; name="a"\r\n\r\n1\r\n--json--\r\n';
  const api = keyed(async (c) => c.text((await c.req.formData()).get("a")));
  const response = await api.post({
    body,
    headers: { "content-type": "multipart/form-data; boundary=json" },
  });
  expect(await response.text()).toBe("1");
});

it("warns once of a key that is sent twice, and keeps the joined value a key of its own", async () => {
  const api = keyed();
  const keys = ["order-7, order-7", "order-7, order-7", "order-7", "a, b"];
  const outcomes = [];
  for (const key of keys) outcomes.push(await outcome(api.post({ key })));
  expect(outcomes).toEqual(["201", "201 replayed", "201", "201"]);
  expect(api.eventsOf("warning")).toMatchObject([
    { topic: "repeated-key", message: expect.stringContaining("Idempotency-Key header more than once") },
  ]);
});

it("names the cause when trustProxy has ranges and the server gives no address", async () => {
  const api = keyed(undefined, { rateLimit: { limit: 5, window: "1m" }, trustProxy: ["10.0.0.0/8"] });
  await api.get({ user: null, headers: { "x-forwarded-for": "203.0.113.1" } });
  expect(api.eventsOf("warning")).toMatchObject([
    { message: expect.stringContaining("gives no socket address") },
  ]);
});

it("keeps the Retry-After that onRefused sets, and adds a fresh one to a response that it reuses", async () => {
  const waitsOf = async (onRefused) => {
    let now = 0;
    const api = guarded({
      store: memoryStore({ now: () => now }),
      rateLimit: { limit: 1, window: "1m" },
      onRefused,
    });
    await api.get();
    const first = (await api.get()).headers.get("retry-after");
    now = 20_000;
    return [first, (await api.get()).headers.get("retry-after")];
  };
  expect(await waitsOf((_refusal, c) => c.text("", 429, { "retry-after": "300" }))).toEqual(["300", "300"]);
  const shared = new Response(null, { status: 429 });
  expect(await waitsOf(() => shared)).toEqual(["60", "40"]);
});

it("replays a Date from runOnce as the string that JSON made of it", async () => {
  const options = { store: memoryStore(), key: "k" };
  await runOnce(options, () => new Date(0));
  expect((await runOnce(options, () => new Date(0))).value).toBe("1970-01-01T00:00:00.000Z");
});

onBothStores((makeStore) =>
  it("gives the wait of an outer limit that the refused request has used up", async () => {
    const store = makeStore();
    const outer = rateLimit({ store, user, limit: 2, window: "1h" });
    const api = guarded({ store, rateLimit: { limit: 1, window: "2m" } }, undefined, [outer]);
    const refused = (await Promise.all([api.get(), api.get()])).find(({ status }) => status === 429);
    expect(Number(refused.headers.get("retry-after"))).toBeGreaterThan(3500);
    expect(refused.headers.get("ratelimit")).toMatch(/"2-in-3600s";r=\d;t=3\d{3}/);
  }),
);

describe("a handler that charges, and is then refused by a limit that it calls inline", () => {
  const never = rateLimit({ store: memoryStore(), user, limit: 1, window: "1m", cost: 2 });

  async function threeSends(answer) {
    const api = keyed(async (c) => {
      await never(c, async () => {});
      return answer(c);
    });
    const responses = [await api.post(), await api.post(), await api.post()];
    return [await Promise.all(responses.map(outcome)), api.runs];
  }

  it.each([
    ["returns", (c) => c.json({ paid: true }, 201)],
    ["sets", (c) => void Object.assign(c, { res: Response.json({ paid: true }, { status: 201 }) })],
  ])("runs once if it %s an answer of its own", async (_name, answer) => {
    expect(await threeSends(answer)).toEqual([["201", "201 replayed", "201 replayed"], 1]);
  });

  it("frees its key if the refusal is its answer", async () => {
    expect(await threeSends((c) => c.res)).toEqual([Array(3).fill("429 rate-limited"), 3]);
  });
});

describe("Content-Encoding", () => {
  const COMPRESS = { gzip: gzipSync, br: brotliCompressSync, deflate: deflateSync };
  const BODIES = {
    "short text": Buffer.from("; 3 short lines"),
    "binary data": Buffer.concat([Buffer.from([0x89, 0x50, 0x4e, 0x47]), Buffer.alloc(300, 0xfe)]),
    "text over the limit": Buffer.alloc(20_000, "some text "),
    "text over the limit even when compressed": Buffer.from(Array.from({ length: 2000 }, seeded(1)).join()),
  };
  const cases = Object.keys(COMPRESS).flatMap((encoding) =>
    Object.keys(BODIES).map((name) => [encoding, name]),
  );

  it.each(cases)("is taken off a copy of a fetched %s response of %s", async (encoding, name) => {
    const packed = COMPRESS[encoding](BODIES[name]);
    const headers = { "content-encoding": encoding, "content-length": packed.length };
    const upstream = createServer((_request, response) => response.writeHead(200, headers).end(packed));
    await once(upstream.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => upstream.close());
    const proxy = () =>
      fetch(`http://127.0.0.1:${upstream.address().port}`).then((res) => new Response(res.body, res));
    const response = await keyed(proxy, { idempotency: { maxResponseBytes: 5000 } }).post();
    expect([response.headers.get("content-encoding"), response.headers.get("content-length")]).toEqual([
      null,
      null,
    ]);
    expect(Buffer.from(await response.arrayBuffer()).equals(BODIES[name])).toBe(true);
  });

  it.each(cases)("stays on a handler's own %s body of %s", async (encoding, name) => {
    const packed = COMPRESS[encoding](BODIES[name]);
    const own = () => new Response(packed, { headers: { "content-encoding": encoding } });
    const response = await keyed(own, { idempotency: { maxResponseBytes: 5000 } }).post();
    expect(response.headers.get("content-encoding")).toBe(encoding);
    expect(Buffer.from(await response.arrayBuffer()).equals(packed)).toBe(true);
  });

  it.each(Object.keys(BODIES))("stays on a handler's own raw deflate body of %s", async (name) => {
    const own = () =>
      new Response(deflateRawSync(BODIES[name]), { headers: { "content-encoding": "deflate" } });
    const response = await keyed(own, { idempotency: { maxResponseBytes: 5000 } }).post();
    expect(response.headers.get("content-encoding")).toBe("deflate");
  });

  it("stays on a brotli body that happens to be valid UTF-8", async () => {
    const packed = Buffer.from([0x40, 0x00, 0x10, ...Buffer.from("hello"), 0x03]);
    expect(`${brotliDecompressSync(packed)}`).toBe("hello");
    const api = keyed(() => new Response(packed, { headers: { "content-encoding": "br" } }));
    for (const response of [await api.post(), await api.post()])
      expect(response.headers.get("content-encoding")).toBe("br");
  });
});
