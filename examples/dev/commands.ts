/** How each runtime is told to run its entry point. Paths start from the repository's root. */
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Redis } from "./redis.ts";

export interface Settings {
  host: string;
  port: string;
  redis: Redis;
}

export const COMMANDS = {
  node: () => [process.execPath, "--import", "tsx", "examples/node.ts"],
  deno: () => ["node_modules/.bin/deno", "run", "--allow-net", "--allow-env", "examples/deno.ts"],
  workers: ({ host, port, redis }) => [
    process.execPath,
    "node_modules/wrangler/bin/wrangler.js",
    "dev",
    `--ip=${host}`,
    `--port=${port}`,
    "--inspector-port=0",
    `--env-file=${secretsFile(redis.env)}`,
  ],
} satisfies Record<string, (settings: Settings) => [program: string, ...args: string[]]>;

export type Runtime = keyof typeof COMMANDS;

/** Keeps Deno and wrangler from calling home, so that they start offline too. */
export const OFFLINE = {
  DENO_NO_UPDATE_CHECK: "1",
  WRANGLER_SEND_METRICS: "false",
  WRANGLER_HIDE_BANNER: "true",
  CLOUDFLARE_CF_FETCH_ENABLED: "false",
};

/** A Worker does not see the environment, and on a command line other users could read the token. */
function secretsFile(secrets: Redis["env"]): string {
  const directory = mkdtempSync(join(tmpdir(), "edgeward-dev-"));
  process.once("exit", () => rmSync(directory, { recursive: true, force: true }));
  const file = join(directory, "secrets.env");
  const lines = Object.entries(secrets).map(([name, value]) => `${name}=${value}\n`);
  writeFileSync(file, lines.join(""));
  return file;
}
