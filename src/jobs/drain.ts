import { onAbort } from "../async/abort.ts";
import { newBudget } from "../store/budget.ts";
import { reportFailure } from "../store/call-scope.ts";
import { type Duration, toMs } from "../support/duration.ts";
import { ignore } from "../support/errors.ts";
import { checkNames, invalid, wholeNumber } from "../support/options.ts";
import { onWorkers } from "../support/runtime.ts";
import type { Runner } from "./options.ts";
import { capacityFor, hasSpareCalls } from "./ration.ts";
import type { Ending } from "./run-job.ts";
import { Shift } from "./shift.ts";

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
export interface DrainReport extends Record<Ending, number> {
  /** What is left of `maxCalls`. */
  callsLeft: number;
  /** When another drain may find work: 0 if this one stopped at a limit, `Infinity` if nothing is expected. */
  nextInMs: number;
}

/** Where calls are not rationed, one long job does not keep a drain from those that fall due meanwhile. */
const LOOK_AGAIN_MS = 30_000;

export async function drain(runner: Runner, options: DrainOptions = {}): Promise<DrainReport> {
  checkNames("drain's options", options, ["maxJobs", "claimFor", "maxCalls", "signal"]);
  const { maxJobs, claimFor, maxCalls, signal } = options;
  let jobsLeft = maxJobs === undefined ? Infinity : wholeNumber("maxJobs", maxJobs);
  const endsAt = claimFor === undefined ? Infinity : performance.now() + toMs("claimFor", claimFor);
  const calls = maxCalls === undefined ? newBudget().callsLeft : wholeNumber("maxCalls", maxCalls, 0);
  if (signal !== undefined && typeof signal?.aborted !== "boolean")
    invalid("signal", "an AbortSignal", signal);

  const shift = new Shift(runner, Math.min(runner.concurrency, capacityFor(calls)), calls);
  const { budget } = shift.scope;
  const mayClaim = (): boolean =>
    jobsLeft > 0 && hasSpareCalls(shift.scope) && performance.now() < endsAt && !signal?.aborted;
  // On Workers, one request must not wake another.
  const stopListening = onWorkers() ? ignore : runner.onEnqueue(shift.wake);
  const stopWatching = onAbort(signal, shift.wake);

  let nextInMs = 0;
  try {
    while (mayClaim()) {
      let pauseMs = Infinity;
      if (shift.room > 0) {
        const batch = await shift.claim(jobsLeft);
        jobsLeft -= batch.jobs.length;
        if (shift.isIdle && !shift.hasNews) {
          nextInMs = batch.nextInMs;
          break;
        }
        if (calls === Infinity) pauseMs = Math.min(batch.nextInMs, LOOK_AGAIN_MS);
      }
      await shift.pause(pauseMs);
    }
  } catch (error) {
    throw reportFailure(shift.scope, "claim", error);
  } finally {
    stopListening();
    stopWatching();
    await shift.finish();
  }
  return { ...shift.endings, callsLeft: Math.max(0, budget.callsLeft), nextInMs };
}
