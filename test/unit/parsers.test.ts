import { isIP } from "node:net";
import { clientKey, parseRetryAfter } from "edgeward";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { parseKey } from "../../src/idempotency/key.ts";
import { toMs } from "../../src/support/duration.ts";

const holds = (...args) => fc.assert(fc.property(...args), { seed: 20261225, numRuns: 500 });
/** Text that is nearly in a parser's language finds more than random text does. */
const soup = (...pieces) =>
  fc.oneof(fc.string({ unit: "binary" }), fc.string({ unit: fc.constantFrom(...pieces), maxLength: 14 }));

describe("durations", () => {
  it.each([
    [250, 250],
    ["250ms", 250],
    ["10 s", 10_000],
    ["1.5s", 1500],
    ["1.1h", 3_960_000],
    ["1m", 60_000],
    ["24d", 2_073_600_000],
  ])("%s is %i ms", (value, ms) => {
    expect(toMs("d", value)).toBe(ms);
  });

  it("anything is either whole milliseconds that a timer can hold, or a named error", () =>
    holds(
      fc.oneof(soup("1", "0", "99999", ".", " ", "-", "e", "ms", "s", "d"), fc.double(), fc.anything()),
      (value) => {
        try {
          const ms = toMs("d", value);
          expect(Number.isInteger(ms) && ms >= 1 && ms < 2 ** 31).toBe(true);
        } catch (error) {
          expect(error.code).toBe("invalid-option");
        }
      },
    ));
});

describe("keys", () => {
  it("any printable key survives quoting", () =>
    holds(fc.string({ minLength: 1, maxLength: 255, size: "max" }), (key) => {
      expect(parseKey(`"${key.replace(/["\\]/g, "\\$&")}"`)).toBe(key);
    }));

  it("anything is either a valid key or a 400", () =>
    holds(soup('"', "\\", "a", " ", "\t", ";", "k".repeat(200)), (text) => {
      const key = parseKey(text);
      expect(key.status ?? /^[ -~]{1,255}$/.test(key)).toBe(key.status ? 400 : true);
    }));
});

describe("addresses", () => {
  it.each([
    [
      "203.0.113.7",
      [
        "203.0.113.7:5001",
        " 203.0.113.7 ",
        "::FFFF:203.0.113.7",
        "::ffff:cb00:7107",
        "0:0:0:0:0:ffff:CB00:7107",
        "[::ffff:203.0.113.7]:80",
      ],
    ],
    [
      "2001:db8:0:1200::/56",
      [
        "2001:db8:0:12ab::1",
        "[2001:0DB8:0000:12ff:1:2:3:4]:443",
        "2001:db8:0:1200::%eth0",
        "[2001:db8:0:1200::1%25en0]",
      ],
    ],
    ["0:0:0:0::/56", ["::1", "::", "::2", "::0.1.2.3"]],
    ["192.0.2.1", ["::192.0.2.1", "::c000:201", "::ffff:0:192.0.2.1", "[::192.0.2.1]:80"]],
    ["192.0.2.2", ["::192.0.2.2", "64:ff9b::192.0.2.2", "64:ff9b:1::c000:202", "64:ff9b:1:fffe::192.0.2.2"]],
    // 6to4 gives one IPv4 host a whole /48.
    ["192.0.2.4", ["2002:c000:204::1", "2002:c000:204:ff00::1"]],
    // Teredo, through two servers.
    ["192.0.2.45", ["2001:0:4136:e378:8000:63bf:3fff:fdd2", "2001:0:c633:6401:0:1234:3fff:fdd2"]],
    // A host chooses the last 64 bits of a native address, so an IPv4 address there means nothing.
    ["2001:db8:0:0::/56", ["2001:db8::192.0.2.1", "2001:db8::5efe:192.0.2.2", "2001:db8::ffff:192.0.2.3"]],
    ["64:ff9b:1:0::/56", ["64:ff9b:1:0:c0:2:100:0"]],
    [
      undefined,
      [
        "",
        "unknown",
        "1.2.3",
        "1.2.3.256",
        "01.2.3.4",
        "0x7f.1",
        "1::2::3",
        ":::",
        "1:2:3:4:5:6:7:8:9",
        "a.example",
        "::1]/x",
        null,
      ],
    ],
  ])("%s", (key, spellings) => {
    for (const spelling of spellings) expect(clientKey(spelling), `${spelling}`).toBe(key);
  });

  it("accepts what node:net accepts", () =>
    holds(
      fc.oneof(
        fc.ipV4(),
        fc.ipV6(),
        fc.ipV4Extended(),
        fc.string({ unit: fc.constantFrom("1", "ff", "::", ":", "1.2.3.4") }),
      ),
      (text) => {
        fc.pre(!/^[\d.]+:\d+$/.test(text));
        expect(clientKey(text) !== undefined).toBe(isIP(text) !== 0);
      },
    ));

  it("gives a key in one of two shapes, or none, for anything", () =>
    holds(soup("[", "]", ":", "::", "%", ".", "1", "ffff", "1.2.3.4", "@", "/"), (text) => {
      expect(clientKey(text) ?? "0.0.0.0").toMatch(/^(\d+(\.\d+){3}|([\da-f]+:){4}:\/56)$/);
    }));
});

describe("Retry-After", () => {
  const now = Date.UTC(2026, 10, 6, 8, 49, 0);

  it.each([
    ["120", 120_000],
    [" 0 ", 0],
    ["9".repeat(400), Number.MAX_SAFE_INTEGER],
    ["Fri, 06 Nov 2026 08:49:37 GMT", 37_000],
    ["Friday, 06-Nov-26 08:49:37 GMT", 37_000],
    ["Fri Nov  6 08:49:37 2026", 37_000],
    ["Sunday, 06-Nov-94 08:49:37 GMT", 0],
    ...[
      "soon",
      "-5",
      "1.5",
      "1e3",
      "",
      "5, 6",
      "2026-11-06T08:49:37Z",
      "Fri, 31 Nov 2026 08:49:37 GMT",
      "Fri, 06 Now 2026 08:49:37 GMT",
      "Fri, 06 Nov 2026 24:00:00 GMT",
      null,
    ].map((text) => [text, undefined]),
  ])("reads value %# as RFC 9110 does", (text, ms) => {
    expect(parseRetryAfter(text, now)).toBe(ms);
  });

  it("reads back any date", () =>
    holds(fc.nat(4e9), (seconds) => {
      expect(parseRetryAfter(new Date(seconds * 1000).toUTCString(), 0)).toBe(seconds * 1000);
    }));

  it("gives a wait or nothing, for anything", () =>
    holds(soup("Fri", ", ", " ", "06", "Nov", "2026", "08:49:37", "GMT", "-", "1"), (text) => {
      expect(parseRetryAfter(text, now) ?? 0).toBeGreaterThanOrEqual(0);
    }));
});
