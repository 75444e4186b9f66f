/**
 * All that one piece of work was granted: its charges, its permits and its claim. It ends in one of two ways.
 *
 *     reserve --> start --> (the work runs, and the leases are renewed) --> settle
 *            \--> cancel, if the work will not start
 */
import { type Check, isPermit } from "../limits/algorithms/algorithm.ts";
import { type CallScope, reportFailure } from "../stores/call-scope.ts";
import { managed } from "../stores/managed.ts";
import { persistInBackground } from "../stores/resilience/retry.ts";
import type { Counters, Ticket } from "../stores/store.ts";
import { EdgewardError, ignore } from "../support/errors.ts";
import type { Deadline } from "./deadline.ts";
import { keepLease } from "./lease.ts";

/** What one check took, and where. */
export interface Charge<C extends Check = Check> {
  check: C;
  counters: Counters;
  /** Dates a refund. Without it, the latest charges are taken back. */
  chargedAt: number | undefined;
}

/** The claim and the permits, which one ticket took together. They lapse unless they are renewed. */
export interface Leases {
  counters: Counters;
  ticket: Ticket;
  attempt: number;
}

/** What to store under a claim. */
export interface ClaimResult {
  payload: string;
  /** What to store instead if the store refuses the payload for its size. */
  standIn(): string;
}

/**
 * How a claim ended. `abandoned`: nothing was stored, and the lease is left to end. `stale`: another run has
 * taken over. `unsaved`: the save failed, and is being retried.
 */
export type Settlement = "saved" | "released" | "abandoned" | "stale" | "unsaved";

export class Reservation<C extends Check = Check> {
  readonly charges: readonly Charge<C>[];
  readonly #leases: Leases | undefined;
  readonly #scope: CallScope;
  #isUnused = false;
  #stopRenewing: () => void = ignore;
  #stopProtecting: () => void = ignore;

  constructor(charges: readonly Charge<C>[], leases: Leases | undefined, scope: CallScope) {
    this.charges = charges;
    this.#leases = leases;
    this.#scope = scope;
  }

  /** 1, unless the claim is a rerun. */
  get attempt(): number {
    return this.#leases?.attempt ?? 1;
  }

  get isUnused(): boolean {
    return this.#isUnused;
  }

  /** Says that the work has had no effect, so that `settle` frees the key and stores nothing. */
  markUnused(): void {
    this.#isUnused = true;
  }

  /**
   * Call as the work starts. The leases are renewed until it is settled or aborted. Work with a claim is protected:
   * it may outlast its deadline by the grace or, if it has none, run for `maxRunMs`.
   */
  start(deadline: Deadline, maxRunMs = Infinity): void {
    if (!this.#leases) return;
    const { counters, ticket } = this.#leases;
    const { claim, checks } = ticket;
    if (claim) this.#stopProtecting = deadline.protect(maxRunMs);
    this.#stopRenewing = keepLease(
      {
        leaseMs: Math.min(
          claim?.leaseMs ?? Infinity,
          ...checks.filter(isPermit).map((check) => check.windowMs),
        ),
        renew: (extraMs) => managed(counters).renew(ticket, extraMs, this.#scope),
        remainingMs: deadline.remainingMs,
        onLost() {
          if (claim)
            deadline.abort(new EdgewardError("claim-lost", "edgeward: another run has taken this key over"));
        },
      },
      this.#scope,
    );
    deadline.whenAborted(this.#stopRenewing);
  }

  /**
   * Call once the work has ended. It frees the permits and stores the result, and never rejects. A claim that is
   * given no result is abandoned. The charges stand. With no claim, there are only permits, which are `released`.
   */
  async settle(result?: ClaimResult): Promise<Settlement> {
    let settlement: Settlement = "released";
    if (this.#isUnused || !this.#leases?.ticket.claim) {
      await this.#release([]);
    } else {
      const releasing = this.#releasePermits(this.#leases);
      settlement = await this.#save(this.#leases, result);
      await releasing;
    }
    this.#stopProtecting();
    return settlement;
  }

  /** Gives back everything, for work that will not start. It never rejects. */
  async cancel(): Promise<void> {
    const refundable = this.charges.filter(({ check }) => !isPermit(check));
    // Beside a claim, the refund is part of the release. That makes it safe to retry.
    const claimedIn = this.#leases?.ticket.claim && this.#leases.counters;
    const withClaim = refundable.filter(({ counters }) => counters === claimedIn);
    const others = refundable.filter(({ counters }) => counters !== claimedIn);
    await Promise.all([
      this.#release(withClaim.map(({ check }) => check)),
      this.refund(others).catch((error) => reportFailure(this.#scope, "refund", error)),
    ]);
  }

  /** Takes charges back. It is tried once, since a repeat would refund twice, and rejects if that fails. */
  async refund(charges: readonly Charge[] = this.charges): Promise<void> {
    const places = [...new Set(charges.map(({ counters }) => counters))];
    await Promise.all(
      places.map((counters) => {
        const here = charges.filter((charge) => charge.counters === counters);
        const checks = here.map(({ check }) => check);
        return managed(counters).refund(checks, here[0]?.chargedAt, this.#scope);
      }),
    );
  }

  async #save(
    { counters, ticket: { token, claim }, attempt }: Leases,
    result?: ClaimResult,
  ): Promise<Settlement> {
    const saved =
      claim && result && (await managed(counters).save({ token, claim, attempt, ...result }, this.#scope));
    // While a save is retried, the lease keeps a retry of the request from being told that the outcome is unknown.
    if (saved?.kind === "unsaved") this.#scope.waitUntil(saved.retries.finally(this.#stopRenewing));
    else this.#stopRenewing();
    return saved?.kind ?? "abandoned";
  }

  async #release(refund: readonly Check[]): Promise<void> {
    this.#stopRenewing();
    if (!this.#leases) return;
    const { counters, ticket } = this.#leases;
    if (!ticket.claim) return this.#releasePermits(this.#leases);
    const release = (): Promise<void> => managed(counters).release({ ...ticket, refund }, this.#scope);
    return persistInBackground(this.#scope, "release", release);
  }

  /** It is tried once: a permit that is left behind lapses with its lease. */
  async #releasePermits({ counters, ticket: { token, checks } }: Leases): Promise<void> {
    if (!checks.some(isPermit)) return;
    await managed(counters)
      .release({ token, checks }, this.#scope)
      .catch((error) => reportFailure(this.#scope, "release", error));
  }
}
