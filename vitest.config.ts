import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

const here = (path) => fileURLToPath(new URL(path, import.meta.url));
const { paths } = JSON.parse(readFileSync(here("tsconfig.json"), "utf8")).compilerOptions;

export default defineConfig(({ mode }) => ({
  resolve: {
    // Tests import the package by its public names, which stand for the sources.
    alias: Object.entries(paths).map(([name, [path]]) => ({
      find: new RegExp(`^${name}$`),
      replacement: here(path),
    })),
  },
  test: {
    // The external checks need more than Node and npm: curl, git, a registry, redis-server and time.
    include: [mode === "external" ? "test/external/*.check.ts" : "test/**/*.test.ts"],
    testTimeout: mode === "external" ? 120_000 : 30_000,
    hookTimeout: 60_000,
    maxWorkers: 2,
  },
}));
