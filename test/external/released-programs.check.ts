/**
 * A program that compiled against a release compiles against the working tree. Each release has one in
 * `test/compatibility/programs`, with its own fakes of our types and exhaustive switches over our unions.
 */
import { cpSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { installRelease, installWorkingTree, tsc } from "../compatibility/install.ts";
import { RELEASES } from "../compatibility/releases.ts";

const compilerOptions = {
  target: "ES2022",
  lib: ["ES2023", "DOM", "DOM.Iterable"],
  module: "NodeNext",
  types: ["node"],
  strict: true,
  skipLibCheck: true,
  noEmit: true,
};

/** Resolves to the compiler's errors for a release's program, which sees only the installation's declarations. */
async function errorsOf({ version }, { project }, options) {
  const folder = join(project, version);
  cpSync(new URL(`../compatibility/programs/${version}`, import.meta.url), folder, { recursive: true });
  const config = { compilerOptions: { ...compilerOptions, ...options } };
  writeFileSync(join(folder, "tsconfig.json"), JSON.stringify(config));
  return tsc(folder, "--pretty", "false").catch((error) => error.message);
}

function checkAgainst(release, install) {
  let installation: Awaited<ReturnType<typeof installWorkingTree>>;
  beforeAll(async () => {
    installation = await install(release);
  }, 300_000);
  afterAll(() => installation?.remove());

  it.each([
    ["strict", {}],
    ["exact optional properties", { exactOptionalPropertyTypes: true, noUncheckedIndexedAccess: true }],
  ])("compiles under %s", async (_, options) => {
    expect(await errorsOf(release, installation, options)).toBe("");
  });
}

describe.each(RELEASES)("the program written for $version", (release) => {
  describe("against that release", () => checkAgainst(release, installRelease));
  describe("against the working tree", () => checkAgainst(release, installWorkingTree));
});
