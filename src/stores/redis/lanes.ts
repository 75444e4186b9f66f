/** Chooses the pipeline that a script travels in, so that no caller's results hold up another's small calls. */
import { onWorkers } from "../../support/runtime.ts";
import { subjectOfKey } from "../keys.ts";
import { batchLane } from "./batch.ts";
import { bulkLane } from "./bulk.ts";
import type { RedisDriver } from "./drivers/driver.ts";
import type { ScriptRun, SendScripts } from "./scripts.ts";

/** A run that carries no result, or a smaller one than this, always takes the shared lane. */
const SMALL_RUN_BYTES = 2 * 1024;
/** A larger run always takes the bulk lane. */
export const MEDIUM_RUN_BYTES = 32 * 1024;
/** Runs between the two take the shared lane until this much of them is unanswered. */
const MAX_MEDIUM_BYTES_IN_FLIGHT = 64 * 1024;
/** The most that one caller's replies may add to the pipelines that everybody shares. */
const MAX_SHARED_REPLY_BYTES = 64 * 1024;

/** The first operand is the number of keys, and the second is the first key. */
function callerOf({ operands }: ScriptRun): string {
  return subjectOfKey(String(operands[1]));
}

function isMedium({ bytes, maxReplyBytes }: ScriptRun): boolean {
  return bytes > SMALL_RUN_BYTES && maxReplyBytes === 0;
}

/** Returns a function that sends a run, and later settles it. */
export function createLanes(
  send: SendScripts,
  driver: Pick<RedisDriver, "isCheap">,
  batch: boolean,
): (run: ScriptRun) => void {
  // On Workers, requests cannot share I/O.
  if (onWorkers()) return (run) => send([run]);
  const bulk = bulkLane(send, batch);

  let mediumBytes = 0;
  /** The largest reply that each caller could get in the shared pipeline that is being filled. */
  let replyBytesByCaller = new Map<string, number>();
  const sendShared: SendScripts = async (runs) => {
    // V8 links a cleared Map's table to its next one, which would keep them all until a full collection.
    replyBytesByCaller = new Map();
    await send(runs);
    for (const run of runs) if (isMedium(run)) mediumBytes -= run.bytes;
  };
  const shared = batch ? batchLane(sendShared, driver) : (run: ScriptRun) => sendShared([run]);
  const overflow = batchLane(send, driver);

  return (run) => {
    if (run.bytes > MEDIUM_RUN_BYTES) return bulk(run, callerOf(run));
    if (isMedium(run)) {
      if (mediumBytes + run.bytes > MAX_MEDIUM_BYTES_IN_FLIGHT) return bulk(run, callerOf(run));
      mediumBytes += run.bytes;
    } else if (run.maxReplyBytes > 0 && batch) {
      const caller = callerOf(run);
      const replyBytes = (replyBytesByCaller.get(caller) ?? 0) + run.maxReplyBytes;
      if (replyBytes > MAX_SHARED_REPLY_BYTES) return overflow(run);
      replyBytesByCaller.set(caller, replyBytes);
    }
    shared(run);
  };
}
