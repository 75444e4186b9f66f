import { readFileSync } from "node:fs";
import { expect, it } from "vitest";
import { VALUES } from "./public-api.ts";

const { exports } = JSON.parse(readFileSync("package.json", "utf8"));
const entries = Object.keys(exports).filter((entry) => !entry.endsWith(".json"));

it("has the entry points of the snapshot", () => {
  expect(entries.map((entry) => `edgeward${entry.slice(1)}`).sort()).toEqual(Object.keys(VALUES).sort());
});

it.each(Object.entries(VALUES))("%s exports the names of the snapshot", async (entry, names) => {
  expect(Object.keys(await import(entry)).sort()).toEqual(names.toSorted());
});
