/** `npm run simulate -- [--seeds 10000] [--from 1]`. To replay a failure: `--from <its seed> --seeds 1`. */
import { parseArgs } from "node:util";
import { wholeNumber } from "../../src/support/options.ts";
import { simulate } from "./simulate.ts";

const { values } = parseArgs({
  options: { seeds: { type: "string", default: "10000" }, from: { type: "string", default: "1" } },
});
const seeds = wholeNumber("--seeds", Number(values.seeds), 1, 1_000_000);
const from = wholeNumber("--from", Number(values.from), 1, 1e9);
const counts = new Map();
let failures = 0;

for (let played = 1; played <= seeds; played++) {
  const violations = await simulate(from + played - 1, counts);
  if (violations.length > 0) console.log(violations.join("\n"));
  failures += Number(violations.length > 0);
  if (played % 1000 === 0) console.error(`${played} of ${seeds} seeds`);
}
for (const [name, count] of [...counts].sort())
  console.log(`${count.toLocaleString("en").padStart(12)}  ${name}`);
console.log(`${seeds - failures} passed, ${failures} failed`);
process.exitCode = Number(failures > 0);
