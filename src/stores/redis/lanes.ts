/** Chooses the pipeline that a script travels in, so that no caller's results hold up another's small calls. */
import { onWorkers } from "../../support/runtime.ts";
import { subjectOfKey } from "../keys.ts";
import { batchLane } from "./batch.ts";
import { bulkLane } from "./bulk.ts";
import type { RedisDriver } from "./drivers/driver.ts";
import type { ScriptRun, SendScripts } from "./scripts.ts";

const MAX_SMALL_RUN_BYTES = 32 * 1024;
/** The most that one caller's replies may add to the pipelines that everybody shares. */
const MAX_SHARED_REPLY_BYTES = 64 * 1024;

/** The first operand is the number of keys, and the second is the first key. */
function callerOf({ operands }: ScriptRun): string {
  return subjectOfKey(String(operands[1]));
}

/** Returns a function that sends a run, and later settles it. */
export function createLanes(
  send: SendScripts,
  driver: RedisDriver,
  batch: boolean,
): (run: ScriptRun) => void {
  const sendAlone = (run: ScriptRun): unknown => send([run]);
  // On Workers, requests cannot share I/O.
  if (onWorkers()) return sendAlone;
  const bulk = bulkLane(send, batch);
  if (!batch) return (run) => (run.bytes > MAX_SMALL_RUN_BYTES ? bulk(run, callerOf(run)) : sendAlone(run));

  /** The largest reply that each caller could get in the shared pipeline that is being filled. */
  const replyBytesByCaller = new Map<string, number>();
  const shared = batchLane((runs) => {
    replyBytesByCaller.clear();
    return send(runs);
  }, driver);
  const overflow = batchLane(send, driver);

  return (run) => {
    if (run.bytes > MAX_SMALL_RUN_BYTES) return bulk(run, callerOf(run));
    if (run.maxReplyBytes === 0) return shared(run);
    const caller = callerOf(run);
    const replyBytes = (replyBytesByCaller.get(caller) ?? 0) + run.maxReplyBytes;
    if (replyBytes > MAX_SHARED_REPLY_BYTES) return overflow(run);
    replyBytesByCaller.set(caller, replyBytes);
    shared(run);
  };
}
