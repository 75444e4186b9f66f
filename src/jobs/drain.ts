import { onAbort } from "../async/abort.ts";
import { reportFailure } from "../stores/call-scope.ts";
import { newBudget } from "../stores/resilience/budget.ts";
import { isMisuse } from "../stores/store-error.ts";
import { type Duration, toMs } from "../support/duration.ts";
import { ignore } from "../support/errors.ts";
import { checkNames, invalid, wholeNumber } from "../support/options.ts";
import { onWorkers } from "../support/runtime.ts";
import { capacityFor, hasSpareCalls } from "./call-budget.ts";
import { JobDispatcher } from "./dispatcher.ts";
import type { WorkerSettings } from "./options.ts";
import type { AttemptResult } from "./run-job.ts";

/** Each of these stops a drain from starting jobs. It still waits for those that it has started. */
export interface DrainOptions {
  /** Default no limit. */
  maxJobs?: number | undefined;
  /** Default no limit. */
  claimFor?: Duration | undefined;
  /** The most HTTP calls to the store. At least 13 are kept for finishing jobs. Default 25 on Workers, else no limit. */
  maxCalls?: number | undefined;
  signal?: AbortSignal | undefined;
}

/** How many attempts ended in each way. */
export interface DrainReport extends Record<AttemptResult, number> {
  /** What is left of `maxCalls`. */
  callsLeft: number;
  /** When another drain may find work: 0 if this one stopped at a limit, `Infinity` if nothing is expected. */
  nextInMs: number;
}

/** A drain with no limit on its calls polls while a long job runs, to start the jobs that fall due meanwhile. */
const MAX_POLL_INTERVAL_MS = 30_000;
/**
 * Workers queues a fetch while six others await their headers. With one fetch for each job, this leaves a
 * connection free for renewals, which would otherwise wait behind the handlers until the leases ended.
 */
const MAX_JOBS_ON_WORKERS = 5;

export async function drain(settings: WorkerSettings, options: DrainOptions = {}): Promise<DrainReport> {
  checkNames("drain's options", options, ["maxJobs", "claimFor", "maxCalls", "signal"]);
  const { maxJobs, claimFor, maxCalls, signal } = options;
  let jobsLeft = maxJobs === undefined ? Infinity : wholeNumber("maxJobs", maxJobs);
  const endsAt = claimFor === undefined ? Infinity : performance.now() + toMs("claimFor", claimFor);
  const calls = maxCalls === undefined ? newBudget().callsLeft : wholeNumber("maxCalls", maxCalls, 0);
  if (signal !== undefined && typeof signal?.aborted !== "boolean")
    invalid("signal", "an AbortSignal", signal);

  const platformLimit = onWorkers() ? MAX_JOBS_ON_WORKERS : Infinity;
  const capacity = Math.min(settings.concurrency, capacityFor(calls), platformLimit);
  const dispatcher = new JobDispatcher(settings, capacity, calls);
  const { budget } = dispatcher.scope;
  const mayClaim = (): boolean =>
    jobsLeft > 0 && hasSpareCalls(dispatcher.scope) && performance.now() < endsAt && !signal?.aborted;
  // On Workers, one request must not wake another.
  const stopListening = onWorkers() ? ignore : settings.onEnqueue(dispatcher.wake);
  const stopWatching = onAbort(signal, dispatcher.wake);

  let nextInMs = 0;
  try {
    while (mayClaim()) {
      let pauseMs = Infinity;
      if (dispatcher.room > 0) {
        const batch = await dispatcher.claim(jobsLeft);
        jobsLeft -= batch.jobs.length;
        if (dispatcher.isIdle && !dispatcher.shouldClaimAgain) {
          nextInMs = batch.nextInMs;
          break;
        }
        if (calls === Infinity) pauseMs = Math.min(batch.nextInMs, MAX_POLL_INTERVAL_MS);
      }
      await dispatcher.pause(pauseMs);
    }
  } catch (error) {
    throw isMisuse(error) ? error : reportFailure(dispatcher.scope, "claim", error);
  } finally {
    stopListening();
    stopWatching();
    await dispatcher.finish();
  }
  return { ...dispatcher.results, callsLeft: Math.max(0, budget.callsLeft), nextInMs };
}
