import { backoff } from "../async/backoff.ts";
import { reportFailure } from "../stores/call-scope.ts";
import { isMisuse } from "../stores/store-error.ts";
import { type Duration, toMs } from "../support/duration.ts";
import { ignore } from "../support/errors.ts";
import { checkNames, wholeNumber } from "../support/options.ts";
import { nextTurn } from "../support/runtime.ts";
import { JobDispatcher } from "./dispatcher.ts";
import type { WorkerSettings } from "./options.ts";

export interface WorkOptions {
  /** The most jobs that this worker runs at once. Default: the queue's `concurrency`. */
  concurrency?: number | undefined;
  /** The longest wait between polls, each of which is billed. Default 5 s. */
  maxIdle?: Duration | undefined;
}

export interface JobWorker {
  /** Claims no more, and resolves once the running jobs have ended and are saved. Safe to repeat. */
  stop(): Promise<void>;
}

const FIRST_IDLE_MS = 50;

export function work(settings: WorkerSettings, options: WorkOptions = {}): JobWorker {
  checkNames("work's options", options, ["concurrency", "maxIdle"]);
  const capacity = wholeNumber("concurrency", options.concurrency ?? settings.concurrency, 1, 10_000);
  const cap = toMs("maxIdle", options.maxIdle ?? 5000, 2, 86_400_000);
  const idleDelay = backoff({ base: FIRST_IDLE_MS, cap, jitter: "equal" });
  const dispatcher = new JobDispatcher(settings, Math.min(capacity, settings.concurrency), Infinity);
  const stopListening = settings.onEnqueue(dispatcher.wake);
  let isStopped = false;
  let emptyPolls = 0;
  let endTurn = ignore;

  /** Claims jobs, and returns the wait before the next poll. */
  async function poll(): Promise<number> {
    try {
      const { jobs, nextInMs } = await dispatcher.claim();
      if (jobs.length > 0) emptyPolls = 0;
      return Math.min(nextInMs, idleDelay(++emptyPolls));
    } catch (error) {
      if (isMisuse(error)) console.error("edgeward: a worker could not claim jobs", error);
      else reportFailure(dispatcher.scope, "claim", error);
      return idleDelay(++emptyPolls);
    }
  }

  async function run(): Promise<void> {
    while (!isStopped) {
      const wasWoken = await dispatcher.pause(dispatcher.room > 0 ? await poll() : Infinity);
      if (isStopped || !wasWoken) continue;
      // A store in memory answers within microtasks, so a backlog would run before any 202, timer or signal.
      await new Promise<void>((resolve) => {
        endTurn = resolve;
        nextTurn(resolve);
      });
    }
    await dispatcher.finish();
  }

  const stopped = run();
  return {
    stop() {
      isStopped = true;
      stopListening();
      dispatcher.wake();
      endTurn();
      return stopped;
    },
  };
}
