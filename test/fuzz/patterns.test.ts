/** Every regular expression in the product takes linear time. They are found in the source, so a new one is covered. */
import { readFileSync } from "node:fs";
import { describe, expect, it, vi } from "vitest";
import { parseAst } from "vitest/node";
import { seeded } from "../support/seeded.ts";
import { countSteps, fits, parsePattern } from "./pattern.ts";
import { PRODUCT_FILES } from "./product.ts";
import { choose, MAX_GROWTH, pump } from "./pump.ts";

const TRIALS = Number(process.env.FUZZ_TRIALS ?? 200);

/** Patterns that are not linear, each with the bound that its input has before it runs. */
const BOUNDED = {
  [/([^ :]+):(\d+)/g]:
    "It is quadratic in the length of one word, and each word is a job's id of 32 characters.",
  [/^#!lua[ \t]+flags=(?:[\w-]+,)*allow-key-locking(?:,[\w-]+)*[ \t\r]*(?=\n|$)/]:
    "It is quadratic in the repeats of that flag. Only the local test server runs it, on a request of at most 10 MiB.",
};

const LETTERS = [
  ..."\0\t\n\ré\u0100\ufeff",
  ...Array.from({ length: 95 }, (_, at) => String.fromCharCode(32 + at)),
];

function* nodesOf(node) {
  if (typeof node !== "object" || node === null) return;
  yield node;
  for (const child of Object.values(node)) yield* nodesOf(child);
}

/** Returns the literal patterns, and the files that build others with `RegExp`. */
function readSources() {
  const literals = [];
  const builders = new Set();
  for (const file of PRODUCT_FILES) {
    for (const { regex, callee } of nodesOf(parseAst(readFileSync(file, "utf8"), { lang: "ts" }))) {
      if (regex) literals.push(new RegExp(regex.pattern, regex.flags));
      if (callee?.name === "RegExp") builders.add(file);
    }
  }
  return { literals, builders: [...builders] };
}

/** Runs the code that builds patterns, and notes each pattern with the stack that built it. */
async function watchBuilders(files) {
  const built = [];
  const construct = (Native, args) => {
    built.push({ pattern: new Native(...args), caller: new Error().stack.split("\n")[2] });
    return built.at(-1).pattern;
  };
  vi.stubGlobal(
    "RegExp",
    new Proxy(RegExp, { construct, apply: (Native, _, args) => construct(Native, args) }),
  );
  for (const file of files) await import(file);
  // A function that builds its patterns only when it is called must be called here.
  (await import("edgeward")).parseRetryAfter("soon");
  vi.unstubAllGlobals();
  return built.filter(({ caller }) => files.some((file) => caller.includes(file)));
}

/** Returns the characters of a text that is likely to match. It favours a few, so that neighbours compete for them. */
function sample(node, random, favourites) {
  if (node.kind === "character") {
    node.letters ??= LETTERS.filter((letter) => fits(node, letter, 0));
    return [favourites.find((letter) => fits(node, letter, 0)) ?? choose(random, node.letters) ?? ""];
  }
  if (node.kind === "choice")
    return choose(random, node.branches).flatMap((item) => sample(item, random, favourites));
  if (node.kind !== "repeat") return [];
  const length = Math.min(node.max, node.min + choose(random, [0, 1, 2]));
  return Array.from({ length }, () => sample(node.body, random, favourites)).flat();
}

/** Returns an input on which the pattern's steps grow faster than its length, if the fuzzer finds one. */
function findSuperlinearInput(pattern) {
  const tree = parsePattern(pattern);
  const everywhere = new RegExp(pattern.source, `${pattern.flags.replace(/[gy]/g, "")}g`);
  const random = seeded(20261225);
  for (let trial = 0; trial < TRIALS; trial++) {
    const favourites = Array.from({ length: 3 }, () => choose(random, [...pattern.source, ..."01a "]));
    const grow = pump(random, sample(tree, random, favourites));
    const repeats = Math.ceil(30 / (grow.stretch.length || 1)) + 2;
    const small = countSteps(tree, grow(repeats), 1e6);
    if (small.steps > 1e6) return grow.label;
    // The count means something only if our matcher does what the engine does.
    expect(small.matches).toEqual(grow(repeats).match(everywhere) ?? []);
    // A short text may match at once where a long one is tried from every position, so allow for such a scan.
    const maxSteps = MAX_GROWTH * (small.steps + 2 * grow(repeats).length);
    if (countSteps(tree, grow(10 * repeats), maxSteps).steps > maxSteps) return grow.label;
  }
  return undefined;
}

const { literals, builders } = readSources();
const built = await watchBuilders(builders);
const patterns = new Map(
  [...literals, ...built.map(({ pattern }) => pattern)].map((item) => [`${item}`, item]),
);

describe("the fuzzer", () => {
  it.each([
    /^(-?)(\d+)\.?(\d*)(?:e([-+]?\d{1,9}))?$/i,
    /\s*,\s*/,
    /\/\/.*@/s,
    /0+$/,
    /^(?:\w+ ?)*$/,
    /^a.*?b.*c$/,
  ])("finds the slow input of %s", (pattern) => expect(findSuperlinearInput(pattern)).toBeDefined());

  it("sees the patterns of the tools, and still finds each one that is excused as bounded", () => {
    expect([...patterns.keys()]).toEqual(
      expect.arrayContaining(["/^Bearer (.+)$/i", ...Object.keys(BOUNDED)]),
    );
  });

  it("sees the literal patterns, and those of every file that builds its own", () => {
    expect(literals.length).toBeGreaterThan(30);
    expect(builders.filter((file) => !built.some(({ caller }) => caller.includes(file)))).toEqual([]);
  });
});

it.each([...patterns].filter(([text]) => !(text in BOUNDED)))("%s takes linear time", (_, pattern) => {
  expect(findSuperlinearInput(pattern)).toBeUndefined();
});
