import { keepLease } from "../core/lease.ts";
import { reportFailure } from "../stores/call-scope.ts";
import { ignore } from "../support/errors.ts";
import { invalid } from "../support/options.ts";
import { hasSpareCalls, type JobScope } from "./call-budget.ts";
import { toJson } from "./json.ts";
import type { WorkerSettings } from "./options.ts";
import { type JobAttempt, MAX_PROGRESS_BYTES } from "./store.ts";

const PROGRESS_EVERY_MS = 250;

export interface JobLeaseOptions {
  id: string;
  token: string;
  /** When the claim was sent, by `performance.now`. The store's lease began no sooner. */
  claimedAt: number;
  remainingMs(): number;
  onLost(): void;
}

/**
 * One attempt's lease, and the progress that travels with its renewals. A worker that cannot reach the store
 * is never told of a takeover, so it gives the job up by its own clock, no later than the store would.
 */
export class JobLease {
  /** Replaced and never changed, since a call that is resent must say the same. */
  attempt: JobAttempt;
  readonly #settings: WorkerSettings;
  readonly #scope: JobScope;
  readonly #onLost: () => void;
  readonly #stopRenewing: () => void;
  #isHeld = true;
  #heldUntil = -Infinity;
  #expiryTimer: ReturnType<typeof setTimeout> | undefined;
  #throttleTimer: ReturnType<typeof setTimeout> | undefined;

  constructor(
    settings: WorkerSettings,
    { id, token, claimedAt, remainingMs, onLost }: JobLeaseOptions,
    scope: JobScope,
  ) {
    const { leaseMs } = settings;
    this.attempt = { id, token, progress: "", revision: 0 };
    this.#settings = settings;
    this.#scope = scope;
    this.#onLost = onLost;
    const renew = (extraMs: number): Promise<boolean> => this.#renew(leaseMs + extraMs);
    this.#stopRenewing = keepLease(
      { leaseMs, renew, remainingMs, onLost: this.#lose },
      { ...scope, budget: scope.spendable },
    );
    this.#holdUntil(claimedAt + leaseMs);
  }

  /** The first report is written at once. Of those that follow it closely, only the latest is. */
  readonly progress = (value: unknown): Promise<void> => {
    const progress =
      toJson("progress", value, MAX_PROGRESS_BYTES) ??
      invalid("progress", "at most 1 KiB of JSON", typeof value);
    this.attempt = { ...this.attempt, progress, revision: this.attempt.revision + 1 };
    return this.#throttleTimer === undefined ? this.#sendProgress().catch(ignore) : Promise.resolve();
  };

  end(): void {
    this.#isHeld = false;
    this.#stopRenewing();
    clearTimeout(this.#expiryTimer);
    clearTimeout(this.#throttleTimer);
  }

  readonly #lose = (): void => {
    if (!this.#isHeld) return;
    this.end();
    this.#onLost();
  };

  #holdUntil(time: number): void {
    if (!this.#isHeld || time <= this.#heldUntil) return;
    this.#heldUntil = time;
    clearTimeout(this.#expiryTimer);
    this.#expiryTimer = setTimeout(this.#lose, Math.max(0, time - performance.now()));
  }

  async #renew(leaseMs: number): Promise<boolean> {
    const { store, name } = this.#settings;
    const sentAt = performance.now();
    const isOwner = await store.renew(name, this.attempt, leaseMs, this.#scope);
    if (isOwner) this.#holdUntil(sentAt + leaseMs);
    return isOwner;
  }

  async #sendProgress(): Promise<void> {
    // When few calls are left, progress is sent with the next renewal or with the outcome.
    if (!this.#isHeld || !hasSpareCalls(this.#scope)) return;
    const { revision } = this.attempt;
    this.#throttleTimer = setTimeout(() => {
      this.#throttleTimer = undefined;
      if (this.attempt.revision > revision) this.#sendProgress().catch(ignore);
    }, PROGRESS_EVERY_MS);
    try {
      if (!(await this.#renew(this.#settings.leaseMs))) this.#lose();
    } catch (error) {
      reportFailure(this.#scope, "progress", error);
    }
  }
}
