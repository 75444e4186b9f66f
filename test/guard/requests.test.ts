import { memoryStore } from "edgeward";
import { bodyLimit } from "hono/body-limit";
import { validator } from "hono/validator";
import { describe, expect, it } from "vitest";
import { guarded, outcome } from "../support/app.ts";
import { onBothStores } from "../support/stores.ts";

const typed = (type) => (body) => ({ body, headers: { "content-type": type } });
const json = typed("application/json");
const form = typed("application/x-www-form-urlencoded");
const bytes = (...values) => new Uint8Array(values);
const query = (text) => ({ path: `/pay?${text}` });
const nested = (depth, gap) => json(`${"[".repeat(depth)}${gap}${"]".repeat(depth)}`);

function multipart(...entries) {
  const body = new FormData();
  for (const [name, value, filename = "a.bin"] of entries) {
    if (typeof value === "string") body.append(name, value);
    else body.append(name, new Blob([value]), filename);
  }
  return { body };
}

const rawPart = (byte) =>
  typed("multipart/form-data; boundary=b")(
    new Blob(['--b\r\nContent-Disposition: form-data; name="a"\r\n\r\n', bytes(byte), "\r\n--b--\r\n"]),
  );

const SAME = {
  "JSON in another key order and spacing": [json('{"a":1,"b":2}'), json('{ "b": 2, "a": 1 }')],
  "JSON with other escapes": [json('{"é":"/\\n😀"}'), json('{"\\u00e9":"\\/\\u000A\\ud83d\\ude00"}')],
  "JSON with a BOM and a charset": [
    json('{"a":1}'),
    typed("Application/JSON; charset=UTF-8")('\uFEFF{"a":1}\r\n'),
  ],
  "JSON numbers spelt otherwise": [json("[10.50,100,0]"), json("[10.5,1E+2,0.0]")],
  "a +json type": [
    typed("application/merge-patch+json")('{"a":1}'),
    typed("application/merge-patch+json")('{"a": 1}'),
  ],
  "form fields in another order and encoding": [form("a=x+y&b=%C3%A9&a=2"), form("b=é&%61=x%20y&a=2")],
  "a query in another order and encoding": [query("a=1&b=%7e"), query("b=~&a=1")],
  "multipart with a new boundary": [
    multipart(["n", "1"], ["f", bytes(1, 255)]),
    multipart(["n", "1"], ["f", bytes(1, 255)]),
  ],
  "multipart fields in another order": [multipart(["a", "1"], ["b", "2"]), multipart(["b", "2"], ["a", "1"])],
  "broken JSON, byte for byte": [json("{oops"), json("{oops")],
  "very deep JSON, byte for byte": [nested(100_000, ""), nested(100_000, "")],
  "no body, with a type and without": [json(""), {}],
};

const DIFFERENT = {
  "arrays in another order": [json("[1,2]"), json("[2,1]")],
  "long integers": [json('{"id":9007199254740993}'), json('{"id":9007199254740992}')],
  "long fractions": [json("0.10000000000000000001"), json("0.1")],
  "numbers past a double": [json("1e400"), json("2e400")],
  "a number and a string": [json('{"a":1}'), json('{"a":"1"}')],
  "lone surrogates": [json('"\\ud800"'), json('"\\ud801"')],
  "repeated JSON keys": [json('{"a":1,"a":2}'), json('{"a":2,"a":1}')],
  "a __proto__ member": [json('{"__proto__":{"a":1}}'), json('{"__proto__":{"a":2}}')],
  "JSON that is not UTF-8": [json(bytes(34, 0xff, 34)), json(bytes(34, 0xfe, 34))],
  "broken JSON, respaced": [json("{oops"), json("{ oops")],
  "very deep JSON, respaced": [nested(65, ""), nested(65, " ")],
  "a query value": [query("amount=1"), query("amount=999")],
  "repeated query names in another order": [query("a=1&a=2"), query("a=2&a=1")],
  "an encoded separator": [query("a=1%26b%3D2"), query("a=1&b=2")],
  "invalid escapes in a form": [form("a=%FF"), form("a=%FE")],
  "JSON that is labelled as a form": [form('{"to":"a+b"}'), form('{"to":"a b"}')],
  "a plus and an encoded plus": [form("a=+"), form("a=%2B")],
  "body bytes": [{ body: bytes(0xff) }, { body: bytes(0xfe) }],
  "one byte in a file": [multipart(["f", bytes(1, 255)]), multipart(["f", bytes(1, 254)])],
  "a file's name": [multipart(["f", bytes(1), "a.bin"]), multipart(["f", bytes(1), "b.bin"])],
  "repeated multipart names in another order": [
    multipart(["a", "1"], ["a", "2"]),
    multipart(["a", "2"], ["a", "1"]),
  ],
  "a multipart field that is not UTF-8": [rawPart(0xff), rawPart(0xfe)],
  "the path": [{ path: "/pay" }, { path: "/refund" }],
  "the method": [{}, { method: "PATCH" }],
};

onBothStores((makeStore) => {
  async function retryOutcome([first, second], options = {}) {
    const api = guarded({ store: makeStore(), idempotency: options });
    expect(await outcome(api.post(first))).toBe("201");
    return outcome(api.post(second));
  }

  it.each(Object.keys(SAME))("replays %s", async (name) => {
    expect(await retryOutcome(SAME[name])).toBe("201 replayed");
  });

  it.each(Object.keys(DIFFERENT))("tells apart %s", async (name) => {
    expect(await retryOutcome(DIFFERENT[name])).toBe("422 idempotency-key-reused");
  });

  it("compares by the user's own fingerprint, or not at all", async () => {
    const fingerprint = async (c) => ({ amount: (await c.req.json()).amount });
    const sent = (amount, at) => ({ json: { amount, at } });
    expect(await retryOutcome([sent(1, 1), sent(1, 2)], { fingerprint })).toBe("201 replayed");
    expect(await retryOutcome([sent(1, 1), sent(2, 1)], { fingerprint })).toBe("422 idempotency-key-reused");
    expect(await retryOutcome([sent(1, 1), sent(2, 1)], { fingerprint: false })).toBe("201 replayed");
    const raw = { fingerprint: (c) => c.req.arrayBuffer() };
    expect(await retryOutcome([sent(1, 1), sent(1, 1)], raw)).toBe("201 replayed");
    expect(await retryOutcome([sent(1, 1), sent(2, 1)], raw)).toBe("422 idempotency-key-reused");
  });
});

describe("the body", () => {
  const keyed = (handler, before = [], options = {}) =>
    guarded({ store: memoryStore(), idempotency: options }, handler, before);

  it("can be read in every way, one after another", async () => {
    const api = keyed(async (c) => {
      const { req } = c;
      const lengths = [(await req.arrayBuffer()).byteLength, (await req.blob()).size];
      return c.json([
        await req.json(),
        await req.text(),
        ...lengths,
        await req.raw.clone().json(),
        await new Response(req.raw.body).text(),
      ]);
    });
    expect(await (await api.post(json('{"a": 1}'))).json()).toEqual([
      { a: 1 },
      '{"a": 1}',
      8,
      8,
      { a: 1 },
      '{"a": 1}',
    ]);
  });

  it.each([
    ["json", json('{"a":"1"}')],
    ["form", form("a=1")],
    ["form", multipart(["a", "1"])],
  ])("serves a %s validator on either side of the guard", async (target, request) => {
    const validate = validator(target, (value) => value);
    const inside = keyed((c) =>
      validate(c, async () => {}).then(async () =>
        c.json([c.req.valid(target), (await c.req.raw.text()).length > 0]),
      ),
    );
    expect(await (await inside.post(request)).json()).toEqual([{ a: "1" }, true]);
    const outside = keyed((c) => c.json(c.req.valid(target)), [validate]);
    expect(await (await outside.post(request)).json()).toEqual({ a: "1" });
    expect(await outcome(outside.post(request))).toBe("200 replayed");
  });

  it.each(["formData", "parseBody", "text", "blob"])(
    "is fingerprinted after outer middleware has called %s()",
    async (method) => {
      const api = keyed(
        async (c) => c.json(await c.req.parseBody()),
        [(c, next) => c.req[method]().then(next)],
      );
      expect(await (await api.post(multipart(["a", "1"]))).json()).toEqual({ a: "1" });
      expect(await outcome(api.post(multipart(["a", "1"])))).toBe("200 replayed");
      expect(await outcome(api.post(multipart(["a", "2"])))).toBe("422 idempotency-key-reused");
    },
  );

  it.each([[form("a=1")], [multipart(["a", "1"])]])(
    "gives form %# to formData() and parseBody()",
    async (request) => {
      const api = keyed(async (c) => c.json([(await c.req.formData()).get("a"), await c.req.parseBody()]));
      expect(await (await api.post(request)).json()).toEqual(["1", { a: "1" }]);
    },
  );

  it("passes through Hono's bodyLimit", async () => {
    const api = keyed(async (c) => c.text(await c.req.text()), [bodyLimit({ maxSize: 100 })]);
    expect(await (await api.post({ body: "text" })).text()).toBe("text");
  });

  it("is an error, not an empty fingerprint, when outer middleware has used up the raw request", async () => {
    const api = keyed(undefined, [(c, next) => c.req.raw.text().then(next)]);
    expect((await (await api.post({ json: 1 })).json()).error).toContain("read before the guard");
    expect(api.runs).toBe(0);
  });

  it.each([
    ["with Content-Length", { "content-length": "1000000" }, 1],
    ["without Content-Length", {}, 6],
    ["with a false Content-Length", { "content-length": "10" }, 6],
  ])("is refused over the limit without being read whole, %s", async (_name, headers, mostChunks) => {
    let chunks = 0;
    const body = new ReadableStream({
      pull: (controller) => controller.enqueue(new Uint8Array(++chunks && 1000)),
    });
    const api = keyed(undefined, [], { maxRequestBytes: 3000 });
    expect(await outcome(api.post({ body, headers }))).toBe("413 request-too-large");
    expect(chunks).toBeLessThanOrEqual(mostChunks);
    expect(await outcome(api.post({ body: new Uint8Array(3000) }))).toBe("201");
  });

  it("claims nothing when the upload breaks off", async () => {
    const api = keyed();
    const body = new ReadableStream({ pull: (controller) => controller.error(new Error("reset")) });
    expect((await api.post({ body })).status).toBe(500);
    expect([await outcome(api.post()), api.runs]).toEqual(["201", 1]);
  });
});
