/** `npm run simulate -- [--load] [--seeds 10000] [--from 1]`. `--from <seed> --seeds 1` replays a failure. */
import { parseArgs } from "node:util";
import { wholeNumber } from "./internals.ts";
import { simulate, simulateLoad } from "./simulate.ts";

const { values } = parseArgs({
  options: { load: { type: "boolean" }, seeds: { type: "string" }, from: { type: "string", default: "1" } },
});
const [play, defaultSeeds] = values.load ? [simulateLoad, 350] : [simulate, 10_000];
const seeds = wholeNumber("--seeds", Number(values.seeds ?? defaultSeeds), 1, 1_000_000);
const from = wholeNumber("--from", Number(values.from), 1, 1e9);
const counts = new Map();
let failures = 0;

for (let played = 1; played <= seeds; played++) {
  const violations = await play(from + played - 1, counts);
  if (violations.length > 0) console.log(violations.join("\n"));
  failures += Number(violations.length > 0);
  if (played % 1000 === 0) console.error(`${played} of ${seeds} seeds`);
}
for (const [name, count] of [...counts].sort())
  console.log(`${count.toLocaleString("en").padStart(12)}  ${name}`);
console.log(`${seeds - failures} passed, ${failures} failed`);
process.exitCode = Number(failures > 0);
