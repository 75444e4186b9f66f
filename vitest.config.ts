import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

const here = (path) => fileURLToPath(new URL(path, import.meta.url));
const { paths } = JSON.parse(readFileSync(here("tsconfig.json"), "utf8")).compilerOptions;

export default defineConfig({
  resolve: {
    // Tests import the package by its public names, which stand for the sources.
    alias: Object.entries(paths).map(([name, [path]]) => ({
      find: new RegExp(`^${name}$`),
      replacement: here(path),
    })),
  },
  test: { include: ["test/**/*.test.ts"], testTimeout: 30_000, hookTimeout: 60_000, maxWorkers: 2 },
});
