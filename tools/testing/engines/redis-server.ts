/** A redis-server of our own: on loopback, behind a random password, and keeping nothing on disk. */
import { type ChildProcess, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { EdgewardError, ignore } from "../../../src/support/errors.ts";
import { connect } from "./connection.ts";
import type { Engine } from "./engine.ts";

const START_TIMEOUT_MS = 20_000;
const MAX_STARTS = 5;

/** One exit listener serves every child, since Node warns about more than ten. */
const running = new Set<() => void>();

function killAll(): void {
  for (const kill of running) kill();
}

/** Redis reads port 0 as "no TCP", so it cannot choose one itself. */
async function freePort(): Promise<number> {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address() as AddressInfo;
  await once(probe.close(), "close");
  return port;
}

function whenReady(child: ChildProcess): Promise<void> {
  let timer: NodeJS.Timeout;
  let log = "";
  return new Promise<void>((resolve, reject) => {
    const fail = (reason: string): void =>
      reject(new EdgewardError("redis-server-failed", `edgeward: redis-server did not start: ${reason}`));
    const read = (chunk: Buffer): void => {
      log = (log + chunk).slice(-2000);
      if (/ready to accept connections/i.test(log)) resolve();
    };
    timer = setTimeout(fail, START_TIMEOUT_MS, `it was not ready after ${START_TIMEOUT_MS}ms`);
    child.stdout?.on("data", read);
    child.stderr?.on("data", read);
    child.on("close", (code) => fail(log.trim().split("\n").slice(-2).join(" ") || `exit code ${code}`));
    child.on("error", (error: NodeJS.ErrnoException) => {
      if (error.code !== "ENOENT") return fail(error.message);
      const message = 'edgeward: redis-server is not on PATH; install it, or use the "embedded" engine';
      reject(new EdgewardError("redis-server-missing", message));
    });
  }).finally(() => clearTimeout(timer));
}

async function startOn(port: number): Promise<Engine> {
  const password = randomBytes(24).toString("hex");
  // Redis loads a dump.rdb from its working directory, so it gets an empty one.
  const directory = mkdtempSync(join(tmpdir(), "edgeward-redis-"));
  const child = spawn("redis-server", ["-"], { cwd: directory });
  const ended = new Promise((resolve) => child.once("exit", resolve).once("error", resolve));

  function kill(): void {
    // There is nothing to save, and SIGTERM would wait for a script that never ends.
    if (child.pid !== undefined) child.kill("SIGKILL");
    rmSync(directory, { recursive: true, force: true, maxRetries: 3 });
    running.delete(kill);
    if (running.size === 0) process.off("exit", killAll);
  }

  async function stop(): Promise<void> {
    kill();
    await ended;
  }

  if (running.size === 0) process.on("exit", killAll);
  running.add(kill);

  // Settings go through stdin because other users can read a command line.
  const settings = ["bind 127.0.0.1", `port ${port}`, `requirepass ${password}`, 'save ""', "appendonly no"];
  child.stdin?.on("error", ignore).end(`${settings.join("\n")}\n`);

  try {
    await whenReady(child);
    const connection = await connect(`redis://default:${password}@127.0.0.1:${port}`);
    return { ...connection, name: "redis-server", close: () => connection.close().finally(stop) };
  } catch (error) {
    await stop();
    throw error;
  }
}

export async function startRedisServer(): Promise<Engine> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await startOn(await freePort());
    } catch (error) {
      // Another process can take the port between our probe and Redis's bind.
      if (attempt === MAX_STARTS || !/already in use/i.test(String(error))) throw error;
    }
  }
}
