import { EdgewardError, ignore } from "../support/errors.ts";
import type { Runner } from "./options.ts";
import { type JobScope, spendableOf } from "./ration.ts";
import { type Ending, runJob } from "./run-job.ts";
import { type Batch, LEASE_ENDED, MAX_BATCH } from "./store.ts";

/** What a drain and a worker share: claiming jobs, running them, and waiting for a reason to claim again. */
export class Shift {
  readonly endings: Record<Ending, number> = { done: 0, retried: 0, dead: 0, lost: 0 };
  readonly scope: JobScope;
  /** Whether a job has ended or arrived since the latest claim was sent. */
  hasNews = false;
  readonly #runner: Runner;
  readonly #capacity: number;
  readonly #running = new Set<Promise<void>>();
  #hasSuspect = false;
  #token: string | undefined;
  #resume: () => void = ignore;

  constructor(runner: Runner, capacity: number, callsLeft: number) {
    const budget = { callsLeft };
    this.scope = { budget, spendable: spendableOf(budget, capacity), emit: runner.emit, waitUntil: ignore };
    this.#runner = runner;
    this.#capacity = capacity;
  }

  get isIdle(): boolean {
    return this.#running.size === 0;
  }

  get room(): number {
    return this.#capacity - this.#running.size;
  }

  readonly wake = (): void => {
    this.hasNews = true;
    this.#resume();
  };

  /** Claims what there is room for, up to `maxJobs`, and starts it. */
  async claim(maxJobs = MAX_BATCH): Promise<Batch> {
    const { store, name, concurrency, leaseMs, maxAttempts, maxDead, emit } = this.#runner;
    // A claim that failed may have been applied. Asking again with its token finds the jobs that it took.
    this.#token ??= crypto.randomUUID();
    const token = this.#token;
    const claimedAt = performance.now();
    const request = { token, concurrency, leaseMs, maxAttempts, maxDead, takesSuspect: !this.#hasSuspect };
    this.hasNews = false;
    const batch = await store.claim(
      name,
      { ...request, maxJobs: Math.min(maxJobs, this.room, MAX_BATCH) },
      this.scope,
    );
    this.#token = undefined;

    for (const job of batch.buried) {
      this.endings.dead++;
      emit({ type: "job-dead", ...job, error: new EdgewardError("lease-lost", LEASE_ENDED) });
    }
    for (const job of batch.jobs) {
      this.#hasSuspect ||= job.isSuspect;
      const running = runJob(this.#runner, job, { token, claimedAt }, this.scope)
        .catch(lostToFault)
        .then((ending) => {
          this.endings[ending]++;
          this.#running.delete(running);
          if (job.isSuspect) this.#hasSuspect = false;
          this.wake();
        });
      this.#running.add(running);
    }
    if (batch.jobs.length === MAX_BATCH || batch.nextInMs === 0) this.hasNews = true;
    return batch;
  }

  /** Waits for news, or for `ms` at most, and tells whether there was any. */
  async pause(ms = Infinity): Promise<boolean> {
    let timer: ReturnType<typeof setTimeout> | undefined;
    if (!this.hasNews) {
      await new Promise<void>((resolve) => {
        this.#resume = resolve;
        if (ms < Infinity) timer = setTimeout(resolve, ms);
      });
    }
    clearTimeout(timer);
    const { hasNews } = this;
    this.hasNews = false;
    return hasNews;
  }

  /** Waits for the jobs that are running. Their leases are renewed meanwhile. */
  async finish(): Promise<void> {
    await Promise.all(this.#running);
  }
}

/** A fault in the program, and not in the handler or the store. The job's lease ends, and it runs again. */
function lostToFault(error: unknown): Ending {
  console.error("edgeward: a job could not be settled", error);
  return "lost";
}
