import { EdgewardError, ignore } from "../support/errors.ts";
import { type JobScope, spendableOf } from "./call-budget.ts";
import type { WorkerSettings } from "./options.ts";
import { type AttemptResult, runJob } from "./run-job.ts";
import { type ClaimedBatch, LEASE_ENDED, MAX_BATCH } from "./store.ts";

/** What a drain and a worker share: claiming jobs, running them, and waiting for a reason to claim again. */
export class JobDispatcher {
  readonly results: Record<AttemptResult, number> = { done: 0, retried: 0, dead: 0, lost: 0 };
  readonly scope: JobScope;
  /** Whether a job has ended or arrived since the latest claim was sent. */
  shouldClaimAgain = false;
  readonly #settings: WorkerSettings;
  readonly #capacity: number;
  readonly #running = new Set<Promise<void>>();
  #hasSuspect = false;
  #token: string | undefined;
  #resume: () => void = ignore;

  constructor(settings: WorkerSettings, capacity: number, callsLeft: number) {
    const budget = { callsLeft };
    this.scope = { budget, spendable: spendableOf(budget, capacity), emit: settings.emit, waitUntil: ignore };
    this.#settings = settings;
    this.#capacity = capacity;
  }

  get isIdle(): boolean {
    return this.#running.size === 0;
  }

  /** How many more jobs may start now. A suspect runs alone, so it leaves no room. */
  get room(): number {
    if (this.#hasSuspect) return 0;
    return this.#capacity - this.#running.size;
  }

  readonly wake = (): void => {
    this.shouldClaimAgain = true;
    this.#resume();
  };

  /** Claims what there is room for, up to `maxJobs`, and starts it. */
  async claim(maxJobs = MAX_BATCH): Promise<ClaimedBatch> {
    const { store, name, concurrency, leaseMs, maxAttempts, maxDead, emit } = this.#settings;
    // A claim that failed may have been applied. Asking again with its token finds the jobs that it took.
    this.#token ??= crypto.randomUUID();
    const token = this.#token;
    const claimedAt = performance.now();
    const request = { token, concurrency, leaseMs, maxAttempts, maxDead, takesSuspect: this.isIdle };
    this.shouldClaimAgain = false;
    const batch = await store.claim(
      name,
      { ...request, maxJobs: Math.min(maxJobs, this.room, MAX_BATCH) },
      this.scope,
    );
    this.#token = undefined;

    for (const job of batch.buried) {
      this.results.dead++;
      emit({ type: "job-dead", ...job, error: new EdgewardError("lease-lost", LEASE_ENDED) });
    }
    for (const job of batch.jobs) {
      this.#hasSuspect ||= job.isSuspect;
      const running = runJob(this.#settings, job, { token, claimedAt }, this.scope)
        .catch(logUnexpectedError)
        .then((ending) => {
          this.results[ending]++;
          this.#running.delete(running);
          if (job.isSuspect) this.#hasSuspect = false;
          this.wake();
        });
      this.#running.add(running);
    }
    if (batch.jobs.length === MAX_BATCH || batch.nextInMs === 0) this.shouldClaimAgain = true;
    return batch;
  }

  /** Waits until a job ends or arrives, or for `ms` at most. Returns false if the time ran out. */
  async pause(ms = Infinity): Promise<boolean> {
    let timer: ReturnType<typeof setTimeout> | undefined;
    if (!this.shouldClaimAgain) {
      await new Promise<void>((resolve) => {
        this.#resume = resolve;
        if (ms < Infinity) timer = setTimeout(resolve, ms);
      });
    }
    clearTimeout(timer);
    const { shouldClaimAgain } = this;
    this.shouldClaimAgain = false;
    return shouldClaimAgain;
  }

  /** Waits for the jobs that are running. Their leases are renewed meanwhile. */
  async finish(): Promise<void> {
    await Promise.all(this.#running);
  }
}

/** Handles a bug in this library, as opposed to a failure of the handler or the store. The job's lease ends, and it runs again. */
function logUnexpectedError(error: unknown): AttemptResult {
  console.error("edgeward: a job could not be settled", error);
  return "lost";
}
