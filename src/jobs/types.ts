/** A queue as its users see it. The adapters and the Hono helpers import this, and none of the code. */
import type { Duration } from "../support/duration.ts";
import type { DrainOptions, DrainReport } from "./drain.ts";
import type { JobCounts, JobState } from "./store.ts";
import type { JobWorker, WorkOptions } from "./work.ts";

/** Null, undefined and `""` mean no user. */
export type JobUser = string | number | null | undefined;

export interface EnqueueOptions {
  /** While this user has a job with this id, unfinished, dead or with its result, no other is made. */
  id?: string | number | undefined;
  /** The job's owner: unique across tenants, and stored as a digest. */
  user?: JobUser;
  /** The least time before it runs. Default none. */
  delay?: Duration | undefined;
}

export interface JobStatus<Result = unknown> {
  state: JobState;
  /** How many have started. */
  attempts: number;
  /** The last that the latest attempt reported. */
  progress: unknown;
  /** What JSON kept of it, once the job is done. */
  result: Result | undefined;
  /** The message of the latest failure, until the job is done. It is not meant for the job's user. */
  error: string | undefined;
}

export interface DeadJob<Payload = unknown> {
  id: string;
  payload: Payload;
  attempts: number;
  error: string;
  /** Epoch milliseconds. */
  diedAt: number;
}

export interface Queue<Payload = unknown, Result = unknown, Env = unknown> {
  readonly name: string;
  /** For drivers: false for a queue that only enqueues. */
  readonly hasHandler: boolean;
  /** Resolves once the job is stored. Rejects with a `JobRefusedError` or a `StoreError`. */
  enqueue(payload: Payload, options?: EnqueueOptions): Promise<{ id: string }>;
  /** Returns `undefined` if the job is unknown, has expired, or does not belong to the given `owner`. */
  status(id: string, owner?: { user: JobUser }): Promise<JobStatus<Result> | undefined>;
  counts(): Promise<JobCounts>;
  /** A page of the dead list, newest first. `limit` is 20 by default, and 50 at most. */
  dead(page?: { offset?: number | undefined; limit?: number | undefined }): Promise<DeadJob<Payload>[]>;
  /** Queues a dead job again, with all of its attempts. Returns false if it is not dead. */
  redrive(id: string): Promise<boolean>;
  /** Runs what is due, as far as `concurrency` allows, and then returns. */
  drain(options?: DrainOptions): Promise<DrainReport>;
  /** Runs jobs until it is stopped. For a process that stays up. */
  work(options?: WorkOptions): JobWorker;
  /** Gives a `store` function and the handler their `env`. The Cloudflare adapter calls it. */
  bind(env: Env): void;
  /** For drivers: calls `listener` after each job that this object enqueues. Returns a function that removes it. */
  onEnqueue(listener: () => void): () => void;
}
