import { encodeUtf8 } from "../../support/bytes.ts";
import { type Duration, toMs } from "../../support/duration.ts";
import { checkNames, flag, invalid } from "../../support/options.ts";
import { onWorkers } from "../../support/runtime.ts";
import type { BackendCall } from "../backend.ts";
import { toClock } from "../clock.ts";
import { checkPrefix } from "../keys.ts";
import type { RedisCommand } from "./drivers/driver.ts";
import { type Credentials, httpDriver } from "./drivers/http.ts";
import { malformedReply } from "./failures.ts";
import { createLanes } from "./lanes.ts";
import { type Scan, scanBy } from "./scan.ts";
import { createScriptSender, type ScriptRun } from "./scripts.ts";

/** The options that every way of reaching Redis has. */
export interface ConnectionOptions {
  /** The start of every key. Default `"edgeward"`. Records are not found under another prefix. */
  prefix?: string | undefined;
  /** The deadline of a store call, resends included. Default 1 s. */
  timeout?: Duration | undefined;
  /** A clock in epoch milliseconds, to use in place of Redis's own. */
  now?: (() => number) | undefined;
}

export interface RedisOptions extends Credentials, ConnectionOptions {
  /** Whether concurrent calls share a pipeline. Default true, except on Workers, where it is unsafe. */
  batch?: boolean | undefined;
}

/** The size of a reply that can be more than a few numbers. */
export interface ReplySize {
  exactly?: number;
  atMost?: number;
}

/**
 * Runs a script once, with the clock's two arguments ahead of `args`. Every script replies with a list, and
 * `decode` returns `undefined` for one that it does not recognise. It must not throw, which would fail a whole pipeline.
 */
export type RunScript = <Result>(
  script: string,
  keys: readonly string[],
  args: RedisCommand,
  call: BackendCall,
  decode: (reply: unknown[]) => Result | Promise<Result> | undefined,
  replySize?: ReplySize,
) => Promise<Result>;

export interface RedisConnection {
  prefix: string;
  timeoutMs: number;
  now(): number;
  run: RunScript;
}

/** What the store needs besides, to list its records. */
export interface ScanningConnection extends RedisConnection {
  scan: Scan;
  partitionOf?: ((key: string) => string) | undefined;
}

/** An estimate. Only a payload is long enough for its characters and its bytes to differ by much. */
function sizeOf(operands: RedisCommand): number {
  let bytes = 0;
  for (const operand of operands) {
    if (typeof operand !== "string") bytes += 16;
    else
      bytes += operand.length > 1024 && /[^ -~]/.test(operand) ? encodeUtf8(operand).length : operand.length;
  }
  return bytes;
}

/** Checks the options of the REST protocol. Nothing is sent until a script is run. */
export function connect(options: RedisOptions = {}): ScanningConnection {
  checkNames("the Redis options", options, ["url", "token", "client", "prefix", "timeout", "batch", "now"]);
  const batch = flag("batch", options.batch ?? !onWorkers());
  if (batch && onWorkers()) invalid("batch", "false on Workers, where requests cannot share I/O", batch);
  const driver = httpDriver(options);
  const connection = createConnection(options, (timeoutMs) =>
    createLanes(createScriptSender(driver, timeoutMs), driver, batch),
  );
  return { ...connection, scan: scanBy(driver, connection.timeoutMs) };
}

/** `createSubmit` returns the function that sends a run, and later settles it. */
export function createConnection(
  options: ConnectionOptions,
  createSubmit: (timeoutMs: number) => (run: ScriptRun) => void,
): RedisConnection {
  const timeoutMs = toMs("the Redis timeout", options.timeout ?? 1000, 1, 86_400_000);
  const now = toClock(options.now);
  const clockOwner = options.now ? "caller" : "store";
  const submit = createSubmit(timeoutMs);

  const run: RunScript = (script, keys, args, call, decode, replySize) =>
    new Promise((resolve, reject) => {
      const operands = [keys.length, ...keys, now(), clockOwner, ...args];
      submit({
        script,
        operands,
        bytes: sizeOf(operands) + (replySize?.exactly ?? 0),
        maxReplyBytes: replySize?.atMost ?? 0,
        call,
        reject,
        resolve(reply) {
          const result = Array.isArray(reply) ? decode(reply) : undefined;
          if (result === undefined) reject(malformedReply());
          else resolve(result);
        },
      });
    });

  return { prefix: checkPrefix(options.prefix), timeoutMs, now, run };
}
