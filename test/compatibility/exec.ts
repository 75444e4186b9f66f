import { execFile } from "node:child_process";
import { promisify } from "node:util";

const MAX_RUN_MS = 180_000;

/** Runs a program and resolves to its output. Its error includes that output, which is where tsc reports. */
export async function exec(cwd, program, args, env = {}) {
  try {
    const options = { cwd, env: { ...process.env, ...env }, timeout: MAX_RUN_MS };
    return (await promisify(execFile)(program, args, options)).stdout.trim();
  } catch (error) {
    const message = error.code === "ENOENT" ? `${program} is not installed.` : error.message;
    throw new Error(`${message}\n${error.stdout ?? ""}`.trim(), { cause: error });
  }
}
