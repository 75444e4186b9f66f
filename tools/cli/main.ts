#!/usr/bin/env node
/** The `edgeward` command. Each subcommand is loaded only when it is asked for. */
import { EdgewardError } from "../../src/support/errors.ts";
import { withoutPassword } from "../../src/support/options.ts";
import { describeFlagError } from "./flag-error.ts";

interface Subcommand {
  summary: string;
  /** `run` gets the arguments after the subcommand's name, and gives the exit code. */
  load(): Promise<{ run(args: string[]): Promise<number> }>;
}

const SUBCOMMANDS = new Map<string, Subcommand>([
  [
    "redis",
    { summary: "Serve a local Redis over Upstash's REST protocol", load: () => import("./redis.ts") },
  ],
  ["doctor", { summary: "Check that your database can serve the guard", load: () => import("./doctor.ts") }],
  [
    "keys",
    { summary: "Find and settle idempotency keys that are stuck", load: () => import("./keys/index.ts") },
  ],
  ["limits", { summary: "Show or reset a caller's rate limits", load: () => import("./limits/index.ts") }],
]);

const HELP = `Usage: edgeward <command> [options]

${[...SUBCOMMANDS].map(([name, { summary }]) => `  ${name.padEnd(8)}${summary}`).join("\n")}

Run "edgeward <command> --help" for a command's options.`;

async function main([name, ...args]: string[]): Promise<number> {
  if (name === undefined || name === "--help" || name === "-h") {
    console.log(HELP);
    return 0;
  }
  const subcommand = SUBCOMMANDS.get(name);
  if (!subcommand) {
    console.error(
      `edgeward: unknown command ${JSON.stringify(withoutPassword(name))}; see "edgeward --help"`,
    );
    return 2;
  }
  try {
    return await (await subcommand.load()).run(args);
  } catch (error) {
    if (error instanceof EdgewardError) {
      console.error(error.message);
      return error.code === "invalid-option" ? 2 : 1;
    }
    const { code, message } = error as NodeJS.ErrnoException;
    // Anything else is a bug, and its stack is worth having.
    if (!code?.startsWith("ERR_PARSE_ARGS")) throw error;
    console.error(`edgeward: ${describeFlagError(message)}; see "edgeward ${name} --help"`);
    return 2;
  }
}

process.exitCode = await main(process.argv.slice(2));
