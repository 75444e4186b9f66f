import { type Backoff, type BackoffOptions, backoff } from "../async/backoff.ts";
import type { TaskContext } from "../async/task.ts";
import { MIN_LEASE_MS } from "../core/lease.ts";
import { createReporter } from "../core/reporter.ts";
import type { StoreEvent } from "../stores/call-scope.ts";
import { type Duration, MAX_STORED_MS, toMs } from "../support/duration.ts";
import { checkNames, isObject, matching, optionalFunction, wholeNumber } from "../support/options.ts";
import type { JobStore } from "./store.ts";

export interface JobContext<Env = unknown> extends TaskContext {
  /** The same on every attempt, so it can be the key for `runOnce` or a unique column. */
  id: string;
  /** What the queue was bound to: on Workers, the bindings. */
  env: Env;
  /** Shows up to 1 KiB of JSON in the job's status. It need not be awaited. Any other value throws at once. */
  progress(value: unknown): Promise<void>;
}

export type JobHandler<Payload, Result, Env> = (
  payload: Payload,
  context: JobContext<Env>,
) => Result | PromiseLike<Result>;

/** `job-lost` means that the outcome was not saved: another worker took over, or the store was unreachable. */
export type JobEvent =
  | StoreEvent
  | { type: "job-done" | "job-lost"; id: string; attempt: number }
  | { type: "job-retry" | "job-dead"; id: string; attempt: number; error: unknown };

export interface QueueOptions<Payload, Result, Env> {
  /** A job store, or a function of a Worker's bindings that is called once per isolate to make one. */
  store: JobStore | ((env: Env) => JobStore);
  /** 1 to 48 letters, digits, hyphens and underscores. */
  name: string;
  /** May run more than once for a job. A queue that only enqueues needs none. */
  handler?: JobHandler<Payload, Result, Env> | undefined;
  /** The most jobs that run at once, across all workers. Default 5. */
  concurrency?: number | undefined;
  /** Counts the first. Default 5. */
  maxAttempts?: number | undefined;
  /** The wait before a retry. Default `{ base: "1s", cap: "5m", jitter: "equal" }`. */
  backoff?: BackoffOptions | Backoff | undefined;
  /** How long a dead worker's job waits for another. It is renewed while the job runs. Default 30 s. */
  lease?: Duration | undefined;
  /** The time limit of an attempt. Default 5 minutes. */
  timeout?: Duration | undefined;
  /** The most unfinished jobs in the queue. Default 10,000. */
  maxBacklog?: number | undefined;
  /** The most unfinished jobs of one user. Default 1,000. */
  maxPerUser?: number | undefined;
  /** Past this many dead jobs, the oldest are forgotten. Default 1,000. */
  maxDead?: number | undefined;
  /** How long a job that is done keeps its result, and its id deduplicates. Default 24 h. */
  resultTtl?: Duration | undefined;
  /** Gets outcomes, store errors and warnings. Without it the last two go to `console.warn`, throttled. */
  onEvent?: ((event: JobEvent) => unknown) | undefined;
}

/** The options, checked and with their defaults. */
export interface QueueSettings {
  name: string;
  concurrency: number;
  maxAttempts: number;
  backoff: Backoff;
  leaseMs: number;
  timeoutMs: number;
  maxBacklog: number;
  maxPerUser: number;
  maxDead: number;
  resultTtlMs: number;
  emit(event: JobEvent): void;
}

/** What workers need of a queue. */
export interface WorkerSettings extends QueueSettings {
  store: JobStore;
  handler: JobHandler<unknown, unknown, unknown>;
  env: unknown;
  onEnqueue(listener: () => void): () => void;
}

const NAMES = [
  ...["store", "name", "handler", "concurrency", "maxAttempts", "backoff", "lease", "timeout"],
  ...["maxBacklog", "maxPerUser", "maxDead", "resultTtl", "onEvent"],
];

function toBackoff(option: BackoffOptions | Backoff = {}): Backoff {
  if (typeof option === "function") return option;
  if (!isObject(option)) return backoff(option);
  const base = toMs("backoff.base", option.base ?? 1000, 0);
  const { cap = Math.max(base, 300_000), jitter = "equal" } = option;
  return backoff({ ...option, base, cap, jitter });
}

export function toQueueSettings<Payload, Result, Env>(
  options: QueueOptions<Payload, Result, Env>,
): QueueSettings {
  checkNames("the queue's options", options, NAMES);
  const report = createReporter<JobEvent, undefined>(optionalFunction("onEvent", options.onEvent));
  return {
    name: matching("name", options.name, /^[\w-]{1,48}$/, "1 to 48 letters, digits, hyphens and underscores"),
    concurrency: wholeNumber("concurrency", options.concurrency ?? 5, 1, 10_000),
    maxAttempts: wholeNumber("maxAttempts", options.maxAttempts ?? 5, 1, 10_000),
    backoff: toBackoff(options.backoff),
    leaseMs: toMs("lease", options.lease ?? 30_000, MIN_LEASE_MS, 86_400_000),
    timeoutMs: toMs("timeout", options.timeout ?? 300_000, 1, 7 * 86_400_000),
    maxBacklog: wholeNumber("maxBacklog", options.maxBacklog ?? 10_000, 1, 10_000_000),
    maxPerUser: wholeNumber("maxPerUser", options.maxPerUser ?? 1000, 1, 10_000_000),
    maxDead: wholeNumber("maxDead", options.maxDead ?? 1000, 1, 100_000),
    resultTtlMs: toMs("resultTtl", options.resultTtl ?? 86_400_000, 1, MAX_STORED_MS),
    emit: (event) => report(event, undefined),
  };
}
