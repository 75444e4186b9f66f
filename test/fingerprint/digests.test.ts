/** Stored records and downstream keys hold fingerprints, so every input must keep the one that it was released with. */
import fc from "fast-check";
import { describe, expect, it, vi } from "vitest";
import { fingerprintRequest, fingerprintValue } from "../../src/idempotency/fingerprint.ts";
import * as released from "./released.ts";
import { FORM, isTooSlowForReleased, JSON_TYPE, MULTIPART, REQUEST, SHAPES } from "./shapes.ts";

const numRuns = Number(process.env.FINGERPRINT_RUNS ?? 300);
const holds = (...args) => fc.assert(fc.asyncProperty(...args), { seed: 20261225, numRuns });

async function expectReleased(body, contentType, request = REQUEST, mountPath = "") {
  const given = { bytes: new Uint8Array(Buffer.from(body)), contentType };
  expect(await fingerprintRequest(request, given, mountPath)).toBe(
    await released.fingerprintRequest(request, given, mountPath),
  );
}

const pick = fc.constantFrom;
const joined = (...parts) => fc.tuple(...parts).map((texts) => texts.join(""));
const many = (item, maxLength, joint = "") =>
  fc.array(item, { maxLength, size: "max" }).map((texts) => texts.join(joint));
const latin1 = (text) => Buffer.from(text, "latin1");

/** The bytes as they are, or with a few replaced, added or dropped. */
const damaged = (bytes, pieces) =>
  fc
    .tuple(bytes, fc.array(fc.tuple(fc.nat(), fc.nat(1), pick("", ...pieces)), { maxLength: 2 }))
    .map(([whole, edits]) =>
      edits.reduce((body, [place, dropped, added]) => {
        const at = place % (body.length + 1);
        return Buffer.concat([body.subarray(0, at), latin1(added), body.subarray(at + dropped)]);
      }, whole),
    );

describe("JSON", () => {
  const space = pick("", "", "", " ", "\t\r\n");
  const digits = joined(pick(..."0019"), many(pick(..."0019"), 3));
  const number = joined(
    pick("", "-"),
    fc.oneof(pick("0"), joined(pick("1", "7"), many(pick(..."001"), 12))),
    fc.oneof(pick(""), joined(pick("."), digits)),
    fc.oneof(
      pick(""),
      joined(pick("e", "E"), pick("", "+", "-"), pick("", "", "0000000", "9999999"), digits),
    ),
  );
  const character = pick(
    ...["a", "b", " ", "!", "#", "/", "\x7f", "é", "\u2028", "\ud7ff", "\ue000", "\ufeff", "\uffff", "😀"],
    ...['\\"', "\\\\", "\\/", "\\b", "\\f", "\\n", "\\r", "\\t", "\\u0000", "\\u000A", "\\u001F", "\\u0022"],
    ...["\\u005c", "\\u0061", "\\u007f", "\\u00E9", "\\u07ff", "\\u0800", "\\uE000", "\\uffff"],
    ...["\\ud83d", "\\uDE00", "\\udbff", "\\udfff", "\\ud83d\\ude00"],
  );
  const string = (maxLength) => joined(pick('"'), many(character, maxLength), pick('"'));
  const object = (value, size) =>
    joined(pick("{"), many(joined(space, string(2), space, pick(":"), value), size, ","), space, pick("}"));
  const { json } = fc.letrec((tie) => ({
    json: joined(
      space,
      fc.oneof(
        { maxDepth: 3 },
        fc.oneof(number, string(5), pick("true", "false", "null")),
        joined(pick("["), many(tie("json"), 3, ","), space, pick("]")),
        object(tie("json"), 4),
      ),
      space,
    ),
  }));
  const faults = [...'[]{}",:\\.eE+-01u \0\n\x80\xc0\xed\xf4\xff', "\xef\xbb\xbf", "\xed\xa0\x80", "true"];

  it("in any spelling", () =>
    holds(joined(pick("", "", "\ufeff"), json), (text) => expectReleased(text, JSON_TYPE)));
  it("with any number", () => holds(number, (text) => expectReleased(text, JSON_TYPE)));
  it("with many names", () =>
    fc.assert(
      fc.asyncProperty(object(digits.map(Number), 150), (text) => expectReleased(text, JSON_TYPE)),
      {
        seed: 20261225,
        numRuns: numRuns / 10,
      },
    ));
  it("that is damaged", () =>
    holds(damaged(json.map(Buffer.from), faults), (bytes) => expectReleased(bytes, JSON_TYPE)));

  it("or not, of up to four tokens", async () => {
    const tokens = ["", "[", "]", "{", "}", ",", '"":', '""', "1"];
    for (const a of tokens)
      for (const b of tokens)
        for (const c of tokens) for (const d of tokens) await expectReleased(a + b + c + d, JSON_TYPE);
  });

  it("around the greatest depth", async () => {
    for (const depth of [63, 64, 65]) {
      await expectReleased(`${"[ ".repeat(depth)}1${"]".repeat(depth)}`, JSON_TYPE);
      await expectReleased(`${'{"b":1,"a":'.repeat(depth - 1)}{}${"}".repeat(depth - 1)}`, JSON_TYPE);
      const value = JSON.parse(`${'{"b":1,"a":'.repeat(depth)}1${"}".repeat(depth)}`);
      expect(await fingerprintValue(value)).toBe(await released.fingerprintValue(value));
    }
  });

  it("with any byte at any place in a long string", async () => {
    for (let byte = 0; byte < 256; byte++) {
      for (let place = 72; place < 76; place++) {
        await expectReleased(latin1(`"${"x".repeat(place)}${String.fromCharCode(byte)}/2345678"`), JSON_TYPE);
      }
    }
  });

  it("with a token that straddles two blocks", async () => {
    for (let length = 16_370; length < 16_390; length++) {
      const [letters, zeros] = ["x".repeat(length), "0".repeat(length)];
      const strings = ["\\ud83d\\ude00", "😀é", "\\\\", "\n", ""].map((end) => `"${letters}${end}"`);
      const names = `{"${letters}b":1,"${letters}a":2,"${letters}":3,"${letters}a":0}`;
      for (const text of [...strings, names, `"${letters}`, `1${zeros}.0`, `-0.${zeros}10e5`, `1e${zeros}`]) {
        await expectReleased(text, JSON_TYPE);
      }
      await expectReleased(latin1(`"${letters}\xf0\x9f\x98\x80\x80"`), JSON_TYPE);
    }
  });
});

describe("fields", () => {
  const pieces = [
    ...'ab&&&==+% "\\\0\n\x7f\xe9\xff[',
    "%41",
    "%e9",
    "%E9",
    "%26",
    "%3d",
    "%2B",
    "%00",
    "%4",
    "%g1",
  ];

  it("of a form", () => holds(many(pick(...pieces), 250), (text) => expectReleased(latin1(text), FORM)));
  it("of a query, with any path", () =>
    holds(
      many(pick(...pieces, "?", "Ā", "ā", "😀", "\uffff", "\ud83d", "\ude00"), 250),
      pick("", "#a=1"),
      pick("", "/api", "/é\ud800", "/x".repeat(20_000)),
      (query, hash, mountPath) =>
        expectReleased("", "", { method: "PUT", url: `http://a/b?${query}${hash}` }, mountPath),
    ));
});

describe("multipart", () => {
  const name = pick('"a"', "a", '"b"', '""', '"a;b"', '"a', "ab", '"\xe9"', "\xff");
  const headers = joined(
    pick("\r\nContent-Disposition: form-data", "\r\n", '\r\nx; filename="z"'),
    pick("; name=", ";NAME=", ";\xa0\r\n name="),
    name,
    pick("", "; name=c", "\r\nContent-Type: text/plain"),
  );
  const part = joined(headers, pick("\r\n\r\n"), many(pick(..."x\0\x80\xff\r\n-", "\r\n-", "\r\n\r\n"), 5));
  const boundary = pick("b", "-", "--", "b b", "json", "\xe9", "a;b");
  const body = (mark) =>
    fc
      .tuple(
        pick("", "", "\r\n", "preamble\r\n", "x"),
        fc.oneof(fc.array(part, { maxLength: 3 }), fc.array(part, { minLength: 25, maxLength: 30 })),
        pick("--", "--\r\n", "-- \xa0\v", "--x", ""),
      )
      .map(([start, parts, end]) => latin1(`${start}--${mark}${[...parts, end].join(`\r\n--${mark}`)}`));

  it("with any boundary, whole or damaged", () =>
    holds(
      boundary.chain((mark) =>
        fc.tuple(
          damaged(body(mark), ["\r\n", "-", '"', ";", `\r\n--${mark}`]),
          pick(
            `; boundary="${mark}"`,
            `;BOUNDARY=${mark}`,
            `; a=b; boundary="${mark}"; c=d`,
            `; boundary="${mark}`,
          ),
        ),
      ),
      ([bytes, parameters]) => expectReleased(bytes, `multipart/form-data${parameters}`),
    ));

  it("with a name at the end of long headers", async () => {
    for (let length = 8175; length < 8190; length++) {
      const long = `--b\r\n${"x".repeat(length)}; name="ca"\r\n\r\n1\r\n`;
      await expectReleased(`${long}--b\r\n; name=b\r\n\r\n2\r\n--b--`, MULTIPART);
    }
  });
});

it("any bytes under any type", () =>
  holds(
    fc.oneof(fc.uint8Array(), pick('{"b":1, "a":2}', " [1]", "b=1&a=2", "--b--")),
    pick(
      JSON_TYPE,
      " Application/LD+JSON ; x",
      "application/jsonl",
      FORM,
      MULTIPART,
      "multipart/form-data",
      "",
    ),
    expectReleased,
  ));

it("any value", () =>
  holds(
    fc.anything({ withBigInt: true, withDate: true, withTypedArray: true, stringUnit: "binary" }),
    async (item) => {
      const value = [item, "\ud800"];
      const orRefusal = (promise) => promise.catch(() => "refused");
      expect(await orRefusal(fingerprintValue(value))).toBe(
        await orRefusal(released.fingerprintValue(value)),
      );
    },
  ));

it("an object with more members than a page of the parser's lists holds", () => {
  const members = Array.from({ length: 17_000 }, (_, index) => `"${(index * 7919) % 5000}":${index}`);
  return expectReleased(`{${members}}`, JSON_TYPE);
});

it("every hard shape, with all of them under way at once", async () => {
  const bodies = SHAPES.map((shape) => shape.make(isTooSlowForReleased(shape) ? 2000 : 50_000));
  const all = (fingerprint) => Promise.all(bodies.map((body) => fingerprint(REQUEST, body)));
  expect(await all(fingerprintRequest)).toEqual(await all(released.fingerprintRequest));
});

describe("the event loop", () => {
  async function countTurns(body) {
    const spy = vi.spyOn(globalThis, "setImmediate");
    await fingerprintRequest(REQUEST, body);
    const turns = spy.mock.calls.length;
    spy.mockRestore();
    return turns;
  }

  it("gets no turn during a small body of any shape", async () => {
    for (const { name, make } of SHAPES) expect(await countTurns(make(4096)), name).toBe(0);
  });

  it.each(["JSON: records", "Form: sentences", "Multipart: tiny parts"])(
    "gets turns during %s",
    async (name) => {
      const { make } = SHAPES.find((shape) => shape.name === name);
      expect(await countTurns(make(300_000))).toBeGreaterThanOrEqual(2);
    },
  );
});
