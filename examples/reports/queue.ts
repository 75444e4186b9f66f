/** Work that is too slow for the API's timeout: a PRETEND monthly report, built in steps and then mailed. */
import { runOnce, type Store } from "edgeward";
import { sleep } from "edgeward/async";
import { createQueue, type JobStore, type Queue } from "edgeward/jobs";
import type { AppEnv } from "../payments/env.ts";

type Bindings = AppEnv["Bindings"];

export interface Report {
  month: string;
  mailId: string;
}

export type ReportQueue = Queue<{ month: string }, Report, Bindings>;

const STEPS = 4;
const STEP_MS = 600;

export function reportQueue(
  jobStore: JobStore | ((env: Bindings) => JobStore),
  storeOf: (env: Bindings) => Store,
): ReportQueue {
  return createQueue({
    store: jobStore,
    name: "reports",
    concurrency: 2,
    timeout: "20s",
    maxPerUser: 5,
    async handler({ month }, { id, env, signal, progress }) {
      for (let step = 0; step < STEPS; step++) {
        progress({ percent: (100 * step) / STEPS });
        await sleep(STEP_MS, { signal });
      }
      // A job can run again, and building twice is harmless. Mailing twice is not, so that goes under its id.
      const { value: mailId } = await runOnce(
        { store: storeOf(env), key: id, onError: "release", onAbandoned: "rerun" },
        ({ downstreamKey }) => `mail_${downstreamKey("mail").slice(0, 16)}`,
      );
      progress({ percent: 100 });
      return { month, mailId };
    },
  });
}
