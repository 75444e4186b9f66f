/** Runs the TSDoc example of each public async and client function, and checks what its comments say it prints. */
import { readdirSync, readFileSync } from "node:fs";
import * as asyncEntry from "edgeward/async";
import * as clientEntry from "edgeward/client";
import { transformSync } from "esbuild";
import { expect, it } from "vitest";

const AsyncFunction = (async () => {}).constructor;
const EXAMPLE = /```ts\n((?: \*(?! ```).*\n)+) \* ```\n \*\/\nexport (?:async )?function (\w+)/g;

const examples = new Map();
for (const name of ["async", "client"]) {
  const folder = new URL(`../../src/${name}/`, import.meta.url);
  for (const file of readdirSync(folder)) {
    for (const [, code, documented] of readFileSync(new URL(file, folder), "utf8").matchAll(EXAMPLE)) {
      examples.set(documented, code.replace(/^ \* ?/gm, ""));
    }
  }
}

const entries = { "edgeward/async": asyncEntry, "edgeward/client": clientEntry };
const functions = Object.keys({ ...asyncEntry, ...clientEntry }).filter((name) => /^[a-z]/.test(name));

it.each(functions)("%s has an example that runs as it says", async (name) => {
  const source = examples.get(name);
  expect(source).toContain(`${name}(`);
  const { code } = transformSync(
    source.replace(/^import (.*) from (".*");/gm, "const $1 = entries[$2];").replace(/^export /gm, ""),
    { loader: "ts" },
  );
  const printed = [];
  await new AsyncFunction("entries", "console", code)(entries, { log: (value) => printed.push(value) });
  const promised = [...source.matchAll(/^console\.log.*; \/\/ (.*)/gm)].map(([, json]) => JSON.parse(json));
  expect(printed).toEqual(promised);
});
