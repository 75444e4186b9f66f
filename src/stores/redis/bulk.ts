/**
 * Sends the scripts that carry a large result. They travel apart from the small ones, which they would hold up.
 *
 * Only a few pipelines are in flight at once, so that each has enough of a slow link to finish. Callers take
 * turns, so one who sends many large results waits behind their own, and nobody else does.
 */
import { nextTurn } from "../../support/runtime.ts";
import { StoreError } from "../store-error.ts";
import { MAX_PIPELINE_BYTES } from "./batch.ts";
import { bytesOf, type ScriptRun, type SendScripts } from "./scripts.ts";

const MAX_PIPELINES = 4;

export function bulkLane(
  send: SendScripts,
  sharesPipelines: boolean,
): (run: ScriptRun, caller: string) => void {
  /** The waiting runs of each caller, in the order of the callers' turns. A run waits only until its deadline. */
  const queues = new Map<string, Set<ScriptRun>>();
  let pipelinesInFlight = 0;
  let bytesInFlight = 0;

  /** Takes one run from each caller in turn, until the pipeline is full. */
  function takePipeline(): ScriptRun[] {
    const runs: ScriptRun[] = [];
    let bytes = 0;
    for (const [caller, queue] of queues) {
      const run = queue.values().next().value as ScriptRun;
      if (runs.length > 0 && (!sharesPipelines || bytes + run.bytes > MAX_PIPELINE_BYTES)) break;
      queue.delete(run);
      // Setting the caller again puts them at the end, where this loop will come to them once more.
      queues.delete(caller);
      if (queue.size > 0) queues.set(caller, queue);
      if (run.call.signal.aborted) {
        run.reject(notSent());
      } else {
        runs.push(run);
        bytes += run.bytes;
      }
    }
    return runs;
  }

  function flush(): void {
    const pipelines: ScriptRun[][] = [];
    while (pipelinesInFlight < MAX_PIPELINES && queues.size > 0) {
      const runs = takePipeline();
      if (runs.length === 0) break;
      pipelines.push(runs);
      pipelinesInFlight++;
      bytesInFlight += bytesOf(runs);
    }
    for (const runs of pipelines) {
      const bytes = bytesOf(runs);
      for (const { call } of runs) call.allowForBytes(bytes);
      // A pipeline that shares the link equally with others ends once each has carried as much as it has.
      send(runs, Math.min(bytesInFlight, bytes * pipelinesInFlight) - bytes).then(() => {
        pipelinesInFlight--;
        bytesInFlight -= bytes;
        flush();
      });
    }
  }

  return (run, caller) => {
    queues.set(caller, (queues.get(caller) ?? new Set()).add(run));
    // It may wait for its turn for as long as a full pipeline could take.
    run.call.allowForBytes(Math.max(run.bytes, MAX_PIPELINE_BYTES));
    nextTurn(flush);
  };
}

function notSent(): StoreError {
  return new StoreError("timeout", "a large call waited too long for its turn", { isUndelivered: true });
}
