/**
 * Sends the calls that carry a large result. They travel apart from the small calls, which they would hold up.
 *
 * Only a few pipelines are in flight at once, so that each has enough of a slow link to finish. Callers take
 * turns, so one who sends many large calls waits behind their own, and nobody else does.
 */
import { nextTurn } from "../../support/runtime.ts";
import { StoreError } from "../call-scope.ts";
import { subjectOfKey } from "../keys.ts";
import { MAX_PIPELINE_BYTES } from "./batch.ts";
import type { ScriptCall } from "./scripts.ts";

const MAX_PIPELINES = 4;

export function bulkLane(
  send: (calls: ScriptCall[]) => Promise<void>,
  sharesPipelines: boolean,
): (call: ScriptCall) => void {
  /** The waiting calls of each caller, in the order of the callers' turns. A call waits only until its deadline. */
  const queues = new Map<string, Set<ScriptCall>>();
  let inFlight = 0;

  /** Takes one call from each caller in turn, until the pipeline is full. */
  function takePipeline(): ScriptCall[] {
    const calls: ScriptCall[] = [];
    let bytes = 0;
    for (const [caller, queue] of queues) {
      const call = queue.values().next().value as ScriptCall;
      if (calls.length > 0 && (!sharesPipelines || bytes + call.bytes > MAX_PIPELINE_BYTES)) break;
      queue.delete(call);
      // Setting the caller again puts them at the end, where this loop will come to them once more.
      queues.delete(caller);
      if (queue.size > 0) queues.set(caller, queue);
      if (call.scope.progress?.isOver) {
        call.reject(notSent());
      } else {
        calls.push(call);
        bytes += call.bytes;
      }
    }
    return calls;
  }

  function flush(): void {
    while (inFlight < MAX_PIPELINES && queues.size > 0) {
      const calls = takePipeline();
      if (calls.length === 0) return;
      inFlight++;
      for (const call of calls) call.scope.progress?.restartDeadline(call.bytes);
      send(calls).then(() => {
        inFlight--;
        flush();
      });
    }
  }

  return (call) => {
    // The first operand is the number of keys, and the second is the first key.
    const caller = subjectOfKey(String(call.operands[1]));
    queues.set(caller, (queues.get(caller) ?? new Set()).add(call));
    // It may wait for its turn for as long as a full lane could take to send it.
    call.scope.progress?.restartDeadline(Math.max(call.bytes, MAX_PIPELINE_BYTES));
    nextTurn(flush);
  };
}

function notSent(): StoreError {
  return new StoreError("timeout", "a large call waited too long for its turn", { isUndelivered: true });
}
