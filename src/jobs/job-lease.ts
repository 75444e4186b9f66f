import { reportFailure } from "../store/call-scope.ts";
import { keepLease } from "../store/lease.ts";
import { ignore } from "../support/errors.ts";
import { invalid } from "../support/options.ts";
import { toJson } from "./json.ts";
import type { Runner } from "./options.ts";
import { hasSpareCalls, type JobScope } from "./ration.ts";
import type { Attempt } from "./store.ts";

const MAX_PROGRESS_BYTES = 1024;
const PROGRESS_EVERY_MS = 250;

export interface LeaseTerms {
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
  attempt: Attempt;
  readonly #runner: Runner;
  readonly #scope: JobScope;
  readonly #onLost: () => void;
  readonly #stopRenewing: () => void;
  #isHeld = true;
  #heldUntil = -Infinity;
  #lapseTimer: ReturnType<typeof setTimeout> | undefined;
  #pauseTimer: ReturnType<typeof setTimeout> | undefined;

  constructor(runner: Runner, { id, token, claimedAt, remainingMs, onLost }: LeaseTerms, scope: JobScope) {
    const { leaseMs } = runner;
    this.attempt = { id, token, progress: "", revision: 0 };
    this.#runner = runner;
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
    return this.#pauseTimer === undefined ? this.#sendProgress().catch(ignore) : Promise.resolve();
  };

  end(): void {
    this.#isHeld = false;
    this.#stopRenewing();
    clearTimeout(this.#lapseTimer);
    clearTimeout(this.#pauseTimer);
  }

  readonly #lose = (): void => {
    if (!this.#isHeld) return;
    this.end();
    this.#onLost();
  };

  #holdUntil(time: number): void {
    if (!this.#isHeld || time <= this.#heldUntil) return;
    this.#heldUntil = time;
    clearTimeout(this.#lapseTimer);
    this.#lapseTimer = setTimeout(this.#lose, Math.max(0, time - performance.now()));
  }

  async #renew(leaseMs: number): Promise<boolean> {
    const { store, name } = this.#runner;
    const sentAt = performance.now();
    const isOwner = await store.renew(name, this.attempt, leaseMs, this.#scope);
    if (isOwner) this.#holdUntil(sentAt + leaseMs);
    return isOwner;
  }

  async #sendProgress(): Promise<void> {
    // Where calls are short, progress waits for a renewal or for the end.
    if (!this.#isHeld || !hasSpareCalls(this.#scope)) return;
    const { revision } = this.attempt;
    this.#pauseTimer = setTimeout(() => {
      this.#pauseTimer = undefined;
      if (this.attempt.revision > revision) this.#sendProgress().catch(ignore);
    }, PROGRESS_EVERY_MS);
    try {
      if (!(await this.#renew(this.#runner.leaseMs))) this.#lose();
    } catch (error) {
      reportFailure(this.#scope, "progress", error);
    }
  }
}
