/** One attempt: run the handler under its lease and its time limit, and save how it ended. */
import { persist } from "../stores/resilience/retry.ts";
import { MAX_STORED_MS, toMs } from "../support/duration.ts";
import { EdgewardError, timeoutError } from "../support/errors.ts";
import type { JobScope } from "./call-budget.ts";
import { FatalJobError } from "./errors.ts";
import { JobLease } from "./job-lease.ts";
import { fromJson, toJson } from "./json.ts";
import type { QueueSettings, WorkerSettings } from "./options.ts";
import { type ClaimedJob, type JobOutcome, MAX_ERROR_LENGTH, MAX_VALUE_BYTES } from "./store.ts";

/** How an attempt ended. `lost` means that its outcome was not saved. */
export type AttemptResult = "done" | "retried" | "dead" | "lost";

type HandlerResult = { result: string } | { error: unknown };

/** The longest that an aborted handler keeps its place. It gets no longer than its time limit, either. */
const MAX_GRACE_MS = 5000;
const SAVE_FOR_MS = 30_000;

export async function runJob(
  settings: WorkerSettings,
  job: ClaimedJob,
  claim: { token: string; claimedAt: number },
  scope: JobScope,
): Promise<AttemptResult> {
  const { store, name, timeoutMs, emit } = settings;
  const { id, attempt } = job;
  const startedAt = performance.now();
  if (startedAt >= claim.claimedAt + settings.leaseMs) {
    emit({ type: "job-lost", id, attempt });
    return "lost";
  }

  const controller = new AbortController();
  const graceMs = Math.min(timeoutMs, MAX_GRACE_MS);
  let abort = (_reason: Error): void => {};
  const remainingMs = (): number => Math.max(0, startedAt + timeoutMs + graceMs - performance.now());
  const onLost = (): void => abort(new EdgewardError("lease-lost", "edgeward: the job's lease has ended"));
  const lease = new JobLease(settings, { ...claim, id, remainingMs, onLost }, scope);

  const run = await new Promise<HandlerResult>((resolve) => {
    const { signal } = controller;
    let timer = setTimeout(
      () => abort(timeoutError(`edgeward: the job ran for over ${timeoutMs} ms`)),
      timeoutMs,
    );
    const end = (ending?: HandlerResult): void => {
      clearTimeout(timer);
      abort = () => {};
      // What a handler returns after an abort may be half of its work.
      resolve(ending && !signal.aborted ? ending : { error: signal.reason });
    };
    abort = (reason) => {
      if (signal.aborted) return;
      clearTimeout(timer);
      timer = setTimeout(end, graceMs);
      controller.abort(reason);
    };
    callHandler(settings, job, signal, lease).then(end);
  });

  try {
    const outcome = outcomeOf(run, attempt, settings);
    const last = lease.attempt;
    const isSaved = await persist(scope, "settle", SAVE_FOR_MS, () =>
      store.settle(name, last, outcome, scope),
    );
    if (!isSaved || "result" in run) {
      emit({ type: isSaved ? "job-done" : "job-lost", id, attempt });
      return isSaved ? "done" : "lost";
    }
    emit({ type: outcome.state === "dead" ? "job-dead" : "job-retry", id, attempt, error: run.error });
    return outcome.state === "dead" ? "dead" : "retried";
  } finally {
    lease.end();
  }
}

async function callHandler(
  settings: WorkerSettings,
  job: ClaimedJob,
  signal: AbortSignal,
  lease: JobLease,
): Promise<HandlerResult> {
  const { handler, env } = settings;
  const { id, attempt } = job;
  try {
    return toHandlerResult(
      await handler(fromJson(job.payload), { id, attempt, signal, env, progress: lease.progress }),
    );
  } catch (error) {
    return { error };
  }
}

/** A result that cannot be stored is fatal: another attempt would repeat the work and end the same way. */
function toHandlerResult(value: unknown): HandlerResult {
  try {
    const result = toJson("result", value, MAX_VALUE_BYTES);
    if (result !== undefined) return { result };
  } catch {
    // It is not JSON.
  }
  return { error: new FatalJobError("edgeward: the job ran, but its result is not JSON of at most 64 KiB") };
}

function outcomeOf(run: HandlerResult, attempt: number, settings: QueueSettings): JobOutcome {
  const { resultTtlMs, maxAttempts, maxDead } = settings;
  if ("result" in run) return { state: "done", result: run.result, ttlMs: resultTtlMs };
  const { message = run.error, fatal } = Object(run.error) as { message?: unknown; fatal?: unknown };
  const error = (typeof message === "string" && message.slice(0, MAX_ERROR_LENGTH)) || "The handler failed.";
  if (fatal === true || attempt >= maxAttempts) return { state: "dead", error, maxDead };
  return { state: "queued", error, delayMs: retryDelay(attempt, settings) };
}

function retryDelay(attempt: number, { backoff, leaseMs, emit }: QueueSettings): number {
  try {
    return toMs("what backoff returns", backoff(attempt), 0, MAX_STORED_MS);
  } catch {
    const message = "edgeward: the queue's backoff threw or gave no duration, so a retry waits one lease";
    emit({ type: "warning", code: "callback-failed", message });
    return leaseMs;
  }
}
