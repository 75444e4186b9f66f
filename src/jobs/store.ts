/**
 * What a queue needs from storage. Payloads, progress and results are opaque text, and the store owns the
 * clock. Each operation is atomic, and safe to repeat: it reads, or checks a token, or leaves a receipt.
 */
import type { CallScope } from "../stores/call-scope.ts";
import { invalid } from "../support/options.ts";

export type JobState = "queued" | "running" | "done" | "dead";

/** How long the answer to a call is kept for a duplicate of it. */
export const RECEIPT_MS = 120_000;
/** The most jobs that one claim takes, and the most ended leases that it looks at. */
export const MAX_BATCH = 32;
/** The largest payload or result, as JSON. */
export const MAX_VALUE_BYTES = 64 * 1024;
export const MAX_PROGRESS_BYTES = 1024;
/** A longer error message is cut to this many UTF-16 units. */
export const MAX_ERROR_LENGTH = 1000;
/**
 * A claim, or a page of the dead list, adds no further job once its payloads and errors have reached this
 * size. So it always has room for one job, and exceeds this by less than one.
 */
export const REPLY_CUTOFF_BYTES = 256 * 1024;
/** The most that a job's payload or result, its error and its progress can add to a reply. */
export const MAX_JOB_BYTES = MAX_VALUE_BYTES + 3 * MAX_ERROR_LENGTH + MAX_PROGRESS_BYTES;
/** The error of an attempt that its worker never reported on. */
export const LEASE_ENDED = "The lease ended: the worker died, stalled or could not reach the store.";

export interface NewJob {
  /** Identifies this call, so that a duplicate of it can be recognised. */
  token: string;
  id: string;
  /** The digest of the user, or empty. */
  owner: string;
  payload: string;
  delayMs: number;
  maxBacklog: number;
  maxPerUser: number;
}

/** `accepted` also when the store has a job with that id already. */
export type EnqueueResult = "accepted" | "queue-full" | "too-many-jobs";

export interface JobClaimRequest {
  /** Identifies this call, and then the owner of the jobs that it takes. */
  token: string;
  /** At most `MAX_BATCH`. */
  maxJobs: number;
  /** Whether the worker has no job running, and so could run a suspect alone. */
  takesSuspect: boolean;
  concurrency: number;
  leaseMs: number;
  maxAttempts: number;
  maxDead: number;
}

export interface ClaimedJob {
  id: string;
  attempt: number;
  payload: string;
  /**
   * Whether the job must run alone in its worker, because it may be what kills workers. That is so if its lease
   * ended on an attempt after the first, or if its lease ended and only one attempt is left. Otherwise one such
   * job would use up the attempts of every job that runs beside it.
   */
  isSuspect: boolean;
}

export interface ClaimedBatch {
  jobs: ClaimedJob[];
  /** The jobs that this claim found with their last lease ended, and moved to the dead list. */
  buried: { id: string; attempt: number }[];
  /** The time until a job falls due or another's lease ends. `Infinity` if there is neither. */
  nextInMs: number;
}

/** One attempt's hold on a job, with the latest that its handler has reported. */
export interface JobAttempt {
  id: string;
  token: string;
  progress: string;
  /** Counts the reports, so that a late one cannot replace a newer. */
  revision: number;
}

export type JobOutcome =
  | { state: "done"; result: string; ttlMs: number }
  | { state: "queued"; error: string; delayMs: number }
  | { state: "dead"; error: string; maxDead: number };

export interface JobRecord {
  state: JobState;
  attempts: number;
  owner: string;
  progress: string;
  /** The result of a job that is done, and otherwise the latest error. */
  outcome: string;
}

export interface DeadRecord {
  id: string;
  attempts: number;
  error: string;
  payload: string;
  diedAt: number;
}

export interface JobCounts {
  /** Due, and waiting for a worker. */
  queued: number;
  /** Waiting for a `delay` or a backoff. */
  delayed: number;
  running: number;
  dead: number;
  /** How long the first of the queued jobs has been due. 0 if there is none. */
  oldestAgeMs: number;
}

/** `Scope` is the last argument of each operation: a `BackendCall` beneath `createJobStore`. */
export interface JobStore<Scope = CallScope> {
  readonly prefix: string;
  /** Epoch milliseconds: the `now` option, or else this machine's clock. */
  now(): number;
  enqueue(queue: string, job: NewJob, scope: Scope): Promise<EnqueueResult>;
  /**
   * Takes jobs whose lease has ended, then jobs that are due, as far as `concurrency` allows, and counts an
   * attempt for each. It takes nothing beside a suspect, and nothing that is behind one that is waiting. A
   * repeat returns the jobs that the token still holds, with their leases renewed.
   */
  claim(queue: string, request: JobClaimRequest, scope: Scope): Promise<ClaimedBatch>;
  /** Saves progress and makes the lease last at least `leaseMs` more. Returns false if the lease has ended. */
  renew(queue: string, attempt: JobAttempt, leaseMs: number, scope: Scope): Promise<boolean>;
  /** Ends the attempt. After a takeover, it changes nothing and returns false. */
  settle(queue: string, attempt: JobAttempt, outcome: JobOutcome, scope: Scope): Promise<boolean>;
  inspect(queue: string, id: string, scope: Scope): Promise<JobRecord | "absent" | "unreadable">;
  counts(queue: string, scope: Scope): Promise<JobCounts>;
  /** Lists the newest first, and stops early at `REPLY_CUTOFF_BYTES`. */
  listDead(queue: string, offset: number, limit: number, scope: Scope): Promise<DeadRecord[]>;
  /** Queues a dead job again, with no attempts counted. Returns false if it is not dead. */
  redrive(queue: string, id: string, token: string, scope: Scope): Promise<boolean>;
}

export function checkJobStore(store: JobStore | undefined): JobStore {
  return typeof store?.enqueue === "function"
    ? store
    : invalid("store", "a redisJobStore or a memoryJobStore", store);
}
