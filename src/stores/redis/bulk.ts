/**
 * Sends the scripts that carry a large result. They travel apart from the small ones, which they would hold up.
 *
 * Only a few pipelines are in flight at once, so that each has enough of a slow link to finish. Callers take
 * turns, so one who sends many large results waits behind their own, and nobody else does.
 */
import { nextTurn } from "../../support/runtime.ts";
import { StoreError } from "../store-error.ts";
import { MAX_PIPELINE_BYTES } from "./batch.ts";
import type { ScriptRun, SendScripts } from "./scripts.ts";

const MAX_PIPELINES = 4;
/** One pipeline is always left for other callers. */
const MAX_PIPELINES_PER_CALLER = MAX_PIPELINES - 1;
/** A run waits for its turn for as long as the bytes ahead of it could take, up to this many: about half a minute. */
const MAX_BYTES_AHEAD = 4 * 2 ** 20;

interface Pipeline {
  runs: ScriptRun[];
  bytes: number;
  callers: Set<string>;
}

export function bulkLane(
  send: SendScripts,
  sharesPipelines: boolean,
): (run: ScriptRun, caller: string) => void {
  /** The waiting runs of each caller, in the order of the callers' turns. */
  const queues = new Map<string, Set<ScriptRun>>();
  const inFlight = new Set<Pipeline>();
  /** Of the runs that are waiting or in flight. */
  let totalBytes = 0;

  /** Takes one run from each caller in turn, until the pipeline is full. */
  function takePipeline(): Pipeline {
    const pipeline: Pipeline = { runs: [], bytes: 0, callers: new Set() };
    for (const [caller, queue] of queues) {
      if ([...inFlight].filter(({ callers }) => callers.has(caller)).length >= MAX_PIPELINES_PER_CALLER)
        continue;
      const run = queue.values().next().value as ScriptRun;
      if (pipeline.bytes > 0 && (!sharesPipelines || pipeline.bytes + run.bytes > MAX_PIPELINE_BYTES)) break;
      queue.delete(run);
      // Setting the caller again puts them at the end, where this loop will come to them once more.
      queues.delete(caller);
      if (queue.size > 0) queues.set(caller, queue);
      if (run.call.signal.aborted) {
        totalBytes -= run.bytes;
        run.reject(notSent());
      } else {
        pipeline.runs.push(run);
        pipeline.bytes += run.bytes;
        pipeline.callers.add(caller);
      }
    }
    return pipeline;
  }

  function flush(): void {
    const taken: Pipeline[] = [];
    while (inFlight.size < MAX_PIPELINES) {
      const pipeline = takePipeline();
      if (pipeline.runs.length === 0) break;
      taken.push(pipeline);
      inFlight.add(pipeline);
    }
    for (const pipeline of taken) {
      const { runs, bytes } = pipeline;
      for (const { call } of runs) call.allowForBytes(bytes);
      // A pipeline shares the link equally with the others, so each of them carries as much before it ends.
      send(runs, bytes * (inFlight.size - 1)).then(() => {
        inFlight.delete(pipeline);
        totalBytes -= bytes;
        flush();
      });
    }
  }

  return (run, caller) => {
    queues.set(caller, (queues.get(caller) ?? new Set()).add(run));
    totalBytes += run.bytes;
    run.call.allowForBytes(Math.min(totalBytes, MAX_BYTES_AHEAD) + MAX_PIPELINE_BYTES);
    nextTurn(flush);
  };
}

function notSent(): StoreError {
  return new StoreError("timeout", "a large call waited too long for its turn", { isUndelivered: true });
}
