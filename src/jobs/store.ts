/**
 * What a queue needs from storage. Payloads, progress and results are opaque text, and the store owns the
 * clock. Each operation is atomic, and safe to repeat: it reads, or checks a token, or leaves a receipt.
 */
import type { CallScope } from "../store/call-scope.ts";
import { invalid } from "../support/options.ts";

export type JobState = "queued" | "running" | "done" | "dead";

/** How long the answer to a call is kept for a duplicate of it. */
export const RECEIPT_MS = 120_000;
/** The most jobs that one claim takes, and the most ended leases that it looks at. */
export const MAX_BATCH = 32;
/** The error of an attempt that its worker never reported on. */
export const LEASE_ENDED = "The lease ended: the worker died, stalled or could not reach the store.";

export interface NewJob {
  /** Names this call. */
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
export type Acceptance = "accepted" | "queue-full" | "too-many-jobs";

export interface ClaimRequest {
  /** Names this call, and then the owner of the jobs that it takes. */
  token: string;
  /** At most `MAX_BATCH`. */
  maxJobs: number;
  /** Whether the worker can take a suspect. It runs one at most. */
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
   * Its lease ended on an attempt after the first, so it may be what kills workers. Suspects are kept apart,
   * or one would use up the attempts of every job that was claimed with it.
   */
  isSuspect: boolean;
}

export interface Batch {
  jobs: ClaimedJob[];
  /** The jobs that this claim found with their last lease ended, and moved to the dead list. */
  buried: { id: string; attempt: number }[];
  /** The time until a job falls due or another's lease ends. `Infinity` if there is neither. */
  nextInMs: number;
}

/** One attempt's hold on a job, with the latest that its handler has reported. */
export interface Attempt {
  id: string;
  token: string;
  progress: string;
  /** Counts the reports, so that a late one cannot replace a newer. */
  revision: number;
}

export type Outcome =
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

export interface JobStore {
  readonly prefix: string;
  /** Epoch milliseconds: the `now` option, or else this machine's clock. */
  now(): number;
  enqueue(queue: string, job: NewJob, scope: CallScope): Promise<Acceptance>;
  /**
   * Takes jobs whose lease has ended, then jobs that are due, as far as `concurrency` allows, and counts an
   * attempt for each. A repeat gives those that the token still holds, with their leases renewed.
   */
  claim(queue: string, request: ClaimRequest, scope: CallScope): Promise<Batch>;
  /** Saves progress and makes the lease last at least `leaseMs` more. False once it has ended. */
  renew(queue: string, attempt: Attempt, leaseMs: number, scope: CallScope): Promise<boolean>;
  /** Ends the attempt. False, with nothing changed, after a takeover. */
  settle(queue: string, attempt: Attempt, outcome: Outcome, scope: CallScope): Promise<boolean>;
  inspect(queue: string, id: string, scope: CallScope): Promise<JobRecord | "absent" | "unreadable">;
  counts(queue: string, scope: CallScope): Promise<JobCounts>;
  /** Newest first. */
  listDead(queue: string, offset: number, limit: number, scope: CallScope): Promise<DeadRecord[]>;
  /** Queues a dead job again, with no attempts counted. False if it is not dead. `token` names this call. */
  redrive(queue: string, id: string, token: string, scope: CallScope): Promise<boolean>;
}

export function checkJobStore(store: JobStore | undefined): JobStore {
  return typeof store?.enqueue === "function"
    ? store
    : invalid("store", "a redisJobStore or a memoryJobStore", store);
}
