import { isDeepStrictEqual } from "node:util";
import fc from "fast-check";
import { expect, it } from "vitest";
import { fingerprintRequest } from "../../src/idempotency/fingerprint.ts";

const holds = (...args) => fc.assert(fc.asyncProperty(...args), { seed: 20261225, numRuns: 300 });
const FORM = "application/x-www-form-urlencoded";
const fingerprint = (body, contentType = "application/json") =>
  fingerprintRequest(
    { method: "POST", url: "https://shop.example/pay" },
    { bytes: new Uint8Array(Buffer.from(body)), contentType },
  );

const jsonValue = fc.jsonValue({ stringUnit: "binary" }).map((value) => JSON.parse(JSON.stringify(value)));
const choices = fc.infiniteStream(fc.nat(5));

/** Writes JSON with the spacing, key order, escapes and number spellings that `pick` chooses. */
function respell(value, pick) {
  const space = () => ["", " ", "\n", "\t", "\r\n", ""][pick()];
  if (typeof value === "string") {
    const escaped = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
    return `"${[...value].map((letter) => (pick() < 2 ? letter.split("").map(escaped).join("") : JSON.stringify(letter).slice(1, -1))).join("")}"`;
  }
  if (typeof value === "number")
    return pick() < 3 ? value.toExponential().toUpperCase() : JSON.stringify(value);
  if (Array.isArray(value))
    return `[${space()}${value.map((item) => respell(item, pick)).join(`${space()},`)}]`;
  if (value === null || typeof value !== "object") return JSON.stringify(value);
  const members = Object.entries(value).map(([name, item]) => [
    pick(),
    `${respell(name, pick)}${space()}:${space()}${respell(item, pick)}`,
  ]);
  return `{${members.sort(([a], [b]) => a - b).map(([, text]) => text)}${space()}}`;
}

/** Changes one leaf, somewhere. */
function alter(value, pick) {
  const names = typeof value === "object" && value !== null ? Object.keys(value) : [];
  if (names.length === 0)
    return typeof value === "string"
      ? `${value} `
      : [String(value), [value], value === 1 ? 2 : 1][pick() % 3];
  const chosen = names[pick() % names.length];
  const entries = Object.entries(value).map(([name, item]) => [
    name,
    name === chosen ? alter(item, pick) : item,
  ]);
  return Array.isArray(value) ? entries.map(([, item]) => item) : Object.fromEntries(entries);
}

it("reformatting JSON keeps its fingerprint", () =>
  holds(jsonValue, choices, async (value, stream) => {
    expect(await fingerprint(respell(value, () => stream.next().value))).toBe(
      await fingerprint(JSON.stringify(value)),
    );
  }));

it("changing a JSON value changes it", () =>
  holds(jsonValue, choices, async (value, stream) => {
    const changed = alter(value, () => stream.next().value);
    expect(await fingerprint(JSON.stringify(changed))).not.toBe(await fingerprint(JSON.stringify(value)));
  }));

it("two numbers have one fingerprint only if they are one number", () => {
  const number = fc.tuple(
    fc.bigInt(-120n, 120n),
    fc.nat(2),
    fc.integer({ min: -2, max: 2 }),
    fc.constantFrom(0n, 10n ** 25n),
  );
  const literal = ([digits, zeros, exponent, huge]) =>
    `${digits + huge}${zeros ? `.${"0".repeat(zeros)}` : ""}e${exponent}`;
  const exact = ([digits, , exponent, huge]) => (digits + huge) * 10n ** BigInt(exponent + 2);
  return holds(number, number, async (a, b) => {
    for (const other of [b, [(a[0] + a[3]) * 10n, b[1], a[2] - 1, 0n]].filter((item) => item[2] >= -2)) {
      const isSame = (await fingerprint(literal(a))) === (await fingerprint(literal(other)));
      expect(isSame).toBe(exact(a) === exact(other));
    }
  });
});

it("two forms have one fingerprint exactly when each name has the same values in the same order", () => {
  const fields = fc.array(
    fc.tuple(fc.constantFrom("a", "é", "a=", "&"), fc.constantFrom("", "1", " ", "+", "%41", "&a=1")),
    { maxLength: 4 },
  );
  const sorted = (list) => list.toSorted(([a], [b]) => (a < b ? -1 : Number(a > b)));
  return holds(fields, fields, async (a, b) => {
    for (const other of [b, a.toReversed(), sorted(a)]) {
      const encoded = other.map((field) => field.map(encodeURIComponent).join("=")).join("&");
      const isSame =
        (await fingerprint(`${new URLSearchParams(a)}`, FORM)) === (await fingerprint(encoded, FORM));
      expect(isSame).toBe(isDeepStrictEqual(sorted(a), sorted(other)));
    }
  });
});

it("any bytes under any type have a fingerprint", () => {
  const pieces = [
    "{",
    "}",
    "[",
    "]",
    '"',
    "\\",
    ":",
    ",",
    "1",
    "e",
    "%",
    "&",
    "=",
    "--b",
    "--",
    "\r\n",
    "; name=",
    "\uFEFF",
  ];
  const body = fc.oneof(fc.uint8Array(), fc.string({ unit: fc.constantFrom(...pieces), maxLength: 30 }));
  return holds(
    body,
    fc.constantFrom("application/json", FORM, "multipart/form-data; boundary=b", "multipart/form-data", ""),
    async (bytes, type) => {
      expect(await fingerprint(bytes, type)).toMatch(/^1\.[\da-f]{64}$/);
    },
  );
});

// Were any of these quadratic, it would take hours and not the test's time limit.
it.each([
  ["zeros in a number", `1.${"0".repeat(2e6)}1`, "application/json"],
  ["escapes in a string", `"${"\\\\".repeat(1e6)}"`, "application/json"],
  ["open brackets", "[".repeat(2e6), "application/json"],
  ["percent signs", "%".repeat(2e6), FORM],
  [
    "spaces in a part's headers",
    `--b\r\n${"; ".repeat(1e6)}\r\n\r\n\r\n--b--`,
    "multipart/form-data; boundary=b",
  ],
])("a body of %s does not hang", async (_name, body, type) => {
  expect(await fingerprint(body, type)).toMatch(/^1\./);
});
