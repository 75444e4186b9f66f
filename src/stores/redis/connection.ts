import { type Duration, toMs } from "../../support/duration.ts";
import { checkNames, flag, invalid } from "../../support/options.ts";
import { onWorkers } from "../../support/runtime.ts";
import type { CallScope } from "../call-scope.ts";
import { toClock } from "../clock.ts";
import { checkPrefix } from "../keys.ts";
import { batched } from "./batch.ts";
import { bulkLane } from "./bulk.ts";
import { type Command, type Credentials, createTransport } from "./drivers/http.ts";
import { malformedReply } from "./failures.ts";
import { createScriptRunner, type ScriptCall } from "./scripts.ts";

export interface RedisOptions extends Credentials {
  /** The start of every key. Default `"edgeward"`. Records are not found under another prefix. */
  prefix?: string | undefined;
  /** The deadline of a store call, resends included. Default 1 s. */
  timeout?: Duration | undefined;
  /** Whether concurrent calls share a pipeline. Default true, except on Workers, where it is unsafe. */
  batch?: boolean | undefined;
  /** A clock in epoch milliseconds, to use in place of Redis's own. */
  now?: (() => number) | undefined;
}

/** The size of a reply that can be more than a few numbers. */
export interface ReplySize {
  exactly?: number;
  atMost?: number;
}

/**
 * Runs a script once, with the clock's two arguments ahead of `args`. Every script replies with a list, and
 * `decode` gives nothing for one that it does not recognise.
 */
export type RunScript = <Result>(
  script: string,
  keys: readonly string[],
  args: Command,
  scope: CallScope,
  decode: (reply: unknown[]) => Result | undefined,
  replySize?: ReplySize,
) => Promise<Result>;

export interface Connection {
  prefix: string;
  timeoutMs: number;
  now(): number;
  run: RunScript;
}

const MAX_SMALL_CALL_BYTES = 32 * 1024;

/** An estimate, which takes a character for a byte. */
function sizeOf(operands: Command): number {
  let bytes = 0;
  for (const operand of operands) bytes += typeof operand === "string" ? operand.length : 16;
  return bytes;
}

/** Checks the options. Nothing is sent until a script is run. */
export function connect(options: RedisOptions = {}): Connection {
  checkNames("the Redis options", options, ["url", "token", "client", "prefix", "timeout", "batch", "now"]);
  const timeoutMs = toMs("the Redis timeout", options.timeout ?? 1000, 1, 86_400_000);
  const now = toClock(options.now);
  const clockOwner = options.now ? "caller" : "store";
  const batch = flag("batch", options.batch ?? !onWorkers());
  if (batch && onWorkers()) invalid("batch", "false on Workers, where requests cannot share I/O", batch);
  const send = createScriptRunner(createTransport(options, timeoutMs));
  const sendAlone = (call: ScriptCall): unknown => send([call]);
  const submitSmall = batch ? batched(send, !options.client) : sendAlone;
  const submitLarge = onWorkers() ? sendAlone : bulkLane(send, batch);

  const run: RunScript = (script, keys, args, scope, decode, replySize) =>
    new Promise((resolve, reject) => {
      const operands = [keys.length, ...keys, now(), clockOwner, ...args];
      const bytes = sizeOf(operands) + (replySize?.exactly ?? 0);
      const submit = bytes > MAX_SMALL_CALL_BYTES ? submitLarge : submitSmall;
      submit({
        script,
        operands,
        bytes,
        maxReplyBytes: replySize?.atMost ?? 0,
        scope,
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
