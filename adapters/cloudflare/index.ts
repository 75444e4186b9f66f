import { peerAddress } from "../../src/hosts/platform.ts";
import { checkNames } from "../../src/support/options.ts";
import { type App, type AppFetch, toFetch } from "../shared/app.ts";
import { checkQueues, type DrivenQueue, logDrainFailure } from "../shared/queues.ts";
import { type DrainLimits, drainInTurn, toDrainBudget } from "./drains.ts";

export type { App, DrainLimits };

export interface WorkerOptions<Env> {
  /** The queues to bind. Those with a handler are also run. */
  queues?: readonly DrivenQueue<Env>[] | undefined;
  /** The drain in `waitUntil` after a request that enqueued. Default `{ maxCalls: 20, claimFor: "5s" }`. */
  afterEnqueue?: DrainLimits | false | undefined;
  /** The drain that a cron trigger starts. Default `{ maxCalls: 30, claimFor: "50s" }`. */
  scheduled?: DrainLimits | undefined;
}

export interface Worker<Env> {
  fetch: AppFetch<Env>;
  /** Present when there are queues. */
  scheduled?(controller: unknown, env: Env): Promise<void>;
}

/** Returns a Worker's default export, which passes the app its bindings, `waitUntil` and the client's address. */
export function worker<Env = unknown>(app: App<Env>, options: WorkerOptions<Env> = {}): Worker<Env> {
  checkNames("worker's options", options, ["queues", "afterEnqueue", "scheduled"]);
  const fetch = toFetch(app, (request) => peerAddress(request, {}));
  const queues = checkQueues(options.queues);
  const onCron = toDrainBudget("scheduled", options.scheduled, { maxCalls: 30, claimForMs: 50_000 });
  const afterEnqueue =
    options.afterEnqueue !== false &&
    toDrainBudget("afterEnqueue", options.afterEnqueue, { maxCalls: 20, claimForMs: 5000 });
  if (queues.length === 0) return { fetch };

  const runnable = queues.filter((queue) => queue.hasHandler);
  // A queue cannot tell which request enqueued, so the next one to end in this isolate does the drain.
  const withNewJobs = new Set<DrivenQueue<Env>>();
  for (const queue of runnable) queue.onEnqueue(() => withNewJobs.add(queue));

  return {
    async fetch(request, env, context) {
      for (const queue of queues) queue.bind(env);
      try {
        return await fetch(request, env, context);
      } finally {
        if (afterEnqueue && withNewJobs.size > 0)
          context.waitUntil(drainInTurn([...withNewJobs], afterEnqueue).catch(logDrainFailure));
        withNewJobs.clear();
      }
    },

    // Awaited, since `waitUntil` would give it only 30 s.
    async scheduled(_controller, env) {
      for (const queue of queues) queue.bind(env);
      await drainInTurn(runnable, onCron);
    },
  };
}
