/** A program's own job store and queue, and fakes of what a queue hands to it. */
import type {
  DeadJob,
  DrainReport,
  JobContext,
  JobCounts,
  JobStatus,
  JobStore,
  JobWorker,
  Queue,
} from "edgeward/jobs";
import { unreachable } from "./exhaustive.js";
import { handMadeScope } from "./stores.js";

const counts: JobCounts = { queued: 0, delayed: 0, running: 0, dead: 0, oldestAgeMs: 0 };

function describeOutcome(outcome: Parameters<JobStore["settle"]>[2]): string {
  switch (outcome.state) {
    case "done":
      return `${outcome.result} for ${outcome.ttlMs} ms`;
    case "queued":
      return `${outcome.error}, again in ${outcome.delayMs} ms`;
    case "dead":
      return `${outcome.error}, among ${outcome.maxDead}`;
    default:
      return unreachable(outcome);
  }
}

export const fakeJobStore: JobStore = {
  prefix: "fake",
  now: () => 0,
  enqueue: async (_queue, job, _scope) => (job.maxBacklog > 0 ? "accepted" : "queue-full"),
  claim: async (_queue, request, _scope) => ({
    jobs: [{ id: request.token, attempt: 1, payload: "null", isSuspect: request.takesSuspect }],
    buried: [{ id: "2", attempt: request.maxAttempts }],
    nextInMs: request.leaseMs,
  }),
  renew: async (_queue, attempt, leaseMs, _scope) => attempt.revision + leaseMs > 0,
  settle: async (_queue, _attempt, outcome, _scope) => describeOutcome(outcome) !== "",
  inspect: async (_queue, id, _scope) =>
    id ? { state: "done", attempts: 1, owner: "", progress: "", outcome: "null" } : "absent",
  counts: async (_queue, _scope) => counts,
  listDead: async (_queue, _offset, _limit, _scope) => [
    { id: "2", attempts: 1, error: "", payload: "null", diedAt: 0 },
  ],
  redrive: async (_queue, _id, _token, _scope) => false,
};

export async function enqueueDirectly(store: JobStore): Promise<boolean> {
  const job = { token: "t", id: "1", owner: "", payload: "null", delayMs: 0, maxBacklog: 1, maxPerUser: 1 };
  const result = await store.enqueue("reports", job, handMadeScope);
  switch (result) {
    case "accepted":
      return true;
    case "queue-full":
    case "too-many-jobs":
      return false;
    default:
      return unreachable(result);
  }
}

export async function runDirectly(store: JobStore): Promise<string> {
  const request = {
    token: "t",
    maxJobs: 1,
    takesSuspect: true,
    concurrency: 1,
    leaseMs: 1000,
    maxAttempts: 1,
    maxDead: 1,
  };
  const attempt = { id: "1", token: "t", progress: "", revision: 0 };
  await store.claim("reports", request, handMadeScope);
  await store.renew("reports", attempt, 1000, handMadeScope);
  await store.settle("reports", attempt, { state: "done", result: "null", ttlMs: 1000 }, handMadeScope);
  const record = await store.inspect("reports", "1", handMadeScope);
  return record === "absent" || record === "unreadable" ? record : record.outcome;
}

const status: JobStatus<number> = { state: "done", attempts: 1, progress: null, result: 1, error: undefined };
const deadJob: DeadJob<string> = { id: "2", payload: "report", attempts: 1, error: "", diedAt: 0 };
const report: DrainReport = { done: 0, retried: 0, dead: 0, lost: 0, callsLeft: 0, nextInMs: 0 };
const jobWorker: JobWorker = { async stop() {} };

export const fakeQueue: Queue<string, number> = {
  name: "reports",
  hasHandler: true,
  enqueue: async (_payload, options) => ({ id: String(options?.id) }),
  status: async (_id, _owner) => status,
  counts: async () => counts,
  dead: async (_page) => [deadJob],
  redrive: async (_id) => true,
  drain: async (_options) => report,
  work: (_options) => jobWorker,
  bind(_env) {},
  onEnqueue: (_listener) => () => {},
};

export const jobContext: JobContext<{ region: string }> = {
  id: "1",
  attempt: 1,
  signal: new AbortController().signal,
  env: { region: "eu" },
  async progress(_value) {},
};
