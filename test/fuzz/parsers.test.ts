/** The hand-written parsers take linear work. The patterns that they use have a fuzzer of their own. */
import { expect, it } from "vitest";
import { FORM, JSON_TYPE, MULTIPART, REQUEST, SHAPES } from "../fingerprint/shapes.ts";
import { seeded } from "../support/seeded.ts";
import { isProductFile } from "./product.ts";
import { choose, MAX_GROWTH, pump } from "./pump.ts";
import { startCounting } from "./work.ts";

const TRIALS = Number(process.env.FUZZ_TRIALS ?? 15);

const takeWork = await startCounting((url) => isProductFile(url) || url.endsWith("/quadratic.ts"));
const { clientKey, parseRetryAfter } = await import("edgeward");
const { findClient, toTrust } = await import("../../src/http/address.ts");
const { fingerprintRequest, fingerprintValue } = await import("../../src/idempotency/fingerprint.ts");
const { parseKey } = await import("../../src/idempotency/key.ts");
const { toMs } = await import("../../src/support/duration.ts");
const { countRepeats } = await import("./quadratic.ts");

/** Returns how many times the work grows from one size to ten times that. */
async function growthOf(run, size) {
  await run(size);
  const small = await takeWork();
  await run(10 * size);
  expect(small).toBeGreaterThan(0);
  return (await takeWork()) / small;
}

/** Returns an input on which the work grows faster than the length, if the fuzzer finds one. */
async function findSuperlinearInput(parse, samples) {
  const random = seeded(20261225);
  await takeWork();
  for (let trial = 0; trial < TRIALS; trial++) {
    const grow = pump(random, choose(random, samples).split("|"));
    if ((await growthOf((repeats) => parse(grow(repeats)), 70)) > MAX_GROWTH) return grow.label;
  }
  return undefined;
}

const asBody = (contentType) => (text) =>
  fingerprintRequest(REQUEST, { contentType, bytes: new TextEncoder().encode(text) });

function orRefusal(parse) {
  try {
    parse();
  } catch (error) {
    if (error.name !== "EdgewardError") throw error;
  }
}

const FIELDS = ["b=1&|a|%41|+|=|%|é|=|&|&|ab&|a=2&|c"];
const trust = toTrust(["10.0.0.0/8"]);

/** Each parser, with valid inputs. Bars divide an input into the pieces that the fuzzer repeats. */
const PARSERS = {
  JSON: [
    asBody(JSON_TYPE),
    [
      '{|"b":1,|"a|a|\\n|":[|1,|{"b":1,"a":2},|null]| |,"ab":2|,"":3|}',
      '[|[|-1|1|0|.|0|1|0|e|0|1|,"|x|é|\\ud83d|\\ude00|\\\\|"|]|]',
    ],
  ],
  "a form": [asBody(FORM), FIELDS],
  "a query": [
    (query) =>
      fingerprintRequest({ method: "GET", url: `http://a/?${query}語` }, { bytes: new Uint8Array() }),
    FIELDS,
  ],
  multipart: [
    asBody(MULTIPART),
    ['x|\r\n--b\r\n;name=b\r\n\r\n|\r\n--b|\r\n|;| |name="|a|"|\r\n|\r\n|\r|\r\n--|é|\r\n--b|--| '],
  ],
  "a value": [(text) => fingerprintValue({ [text]: [...text], [`${text}!`]: text }), ['a|"|\n|é|\ud800']],
  "a key": [parseKey, ['"|a|\\"|\\\\| |"']],
  "an address": [clientKey, ["[|1:|:|ffff:|1.|2.3.4|%|a|]|:|8"]],
  "X-Forwarded-For": [
    (text) => findClient("10.0.0.1", { get: () => text }, trust),
    ["192.0.2.1|,| |10.0.0.2,|::1,|10.0.0.3"],
  ],
  "Retry-After": [parseRetryAfter, [" |1|2| ", "Sun, |06| |Nov 1994 |08:|49:37| GMT"]],
  "a duration": [(text) => orRefusal(() => toMs("timeout", text)), ["1|0|.|5| |m|s"]],
};

it("the fuzzer finds the slow input of a quadratic parser", async () => {
  expect(await findSuperlinearInput(countRepeats, FIELDS)).toBeDefined();
});

it.each(Object.entries(PARSERS))("reading %s takes linear work", async (_name, [parse, samples]) => {
  expect(await findSuperlinearInput(parse, samples)).toBeUndefined();
});

it.each(SHAPES)("$name takes linear work", async ({ make }) => {
  await takeWork();
  expect(await growthOf((size) => fingerprintRequest(REQUEST, make(size)), 4000)).toBeLessThan(15);
});
