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
import { Deadline } from "./deadline.ts";
import { extraLeaseMs, keepLease, type Lease } from "./lease.ts";
import { type Charge, refund, toRefundCalls } from "./refund.ts";

/** What one partition granted. */
export interface Portion<C extends Check = Check> {
  counters: Counters;
  charges: readonly Charge<C>[];
  /** If it has a token, it has taken the claim or permits. Those lapse unless they are renewed. */
  ticket: Ticket;
  attempt: number;
}

/** What to store under a claim. */
export interface ClaimResult {
  payload: string;
  /** What to store instead if the store refuses the payload for its size. */
  payloadIfTooLarge(): string;
}

/**
 * How a claim ended. `abandoned`: nothing was stored, and the lease is left to end. `stale`: another run has
 * taken over. `unsaved`: the save failed, and is being retried.
 */
export type Settlement = "saved" | "released" | "abandoned" | "stale" | "unsaved";

export class Reservation<C extends Check = Check> {
  readonly #portions: readonly Portion<C>[];
  /** The portion that has the claim. */
  readonly #claimed: Portion<C> | undefined;
  readonly #scope: CallScope;
  #isUnused = false;
  #stopRenewing: () => void = ignore;
  #stopProtecting: () => void = ignore;

  constructor(portions: readonly Portion<C>[], scope: CallScope) {
    this.#portions = portions;
    this.#claimed = portions.find(({ ticket }) => ticket.claim);
    this.#scope = scope;
  }

  get charges(): readonly Charge<C>[] {
    return this.#portions.reduce<Charge<C>[]>((all, { charges }) => all.concat(charges), []);
  }

  /** 1, unless the claim is a rerun. */
  get attempt(): number {
    return this.#claimed?.attempt ?? 1;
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
    const leased = this.#portions.filter(({ ticket }) => ticket.token);
    if (leased.length === 0) return;
    if (this.#claimed) this.#stopProtecting = deadline.protect(maxRunMs);
    const onLost = (): void =>
      deadline.abort(new EdgewardError("claim-lost", "edgeward: another run has taken this key over"));
    const { remainingMs } = deadline;
    const stops = leased.map((portion) => keepLeases(portion, { remainingMs, onLost }, this.#scope));
    const stopAll = (): void => {
      for (const stop of stops) stop();
    };
    this.#stopRenewing = stopAll;
    deadline.whenAborted(this.#stopRenewing);
  }

  /** Has the claim, and its result, kept for this long. It is false after a takeover, and rejects if the store fails. */
  async raiseTtl(ttlMs: number, deadline: Deadline): Promise<boolean> {
    if (!this.#claimed?.ticket.claim) return false;
    const { counters, ticket } = this.#claimed;
    // Renewals and the save read this same object.
    this.#claimed.ticket.claim.ttlMs = Math.max(this.#claimed.ticket.claim.ttlMs, ttlMs);
    return managed(counters).renew(ticket, extraLeaseMs(this.#scope, deadline.remainingMs()), this.#scope);
  }

  /**
   * Call once the work has ended. It frees the permits and stores the result, and never rejects. A claim that is
   * given no result is abandoned. The charges stand. With no claim, there are only permits, which are `released`.
   */
  async settle(result?: ClaimResult): Promise<Settlement> {
    let settlement: Settlement = "released";
    if (this.#isUnused || !this.#claimed) {
      this.#stopRenewing();
      await Promise.all(this.#portions.map((portion) => this.#giveBack(portion, [])));
    } else {
      const releasing = this.#portions.filter(hasPermits).map((portion) => this.#releasePermits(portion));
      settlement = await this.#save(this.#claimed, result);
      for (const release of releasing) await release;
    }
    this.#stopProtecting();
    return settlement;
  }

  /**
   * Call before `settle`, for permits that are to outlast it. They are renewed, whatever becomes of the deadline, until
   * the returned function frees them.
   */
  keepPermits(isKept: (check: C) => boolean): () => Promise<unknown> {
    const kept = this.#portions.filter(hasPermits).flatMap((portion): Portion[] => {
      const { counters, ticket } = portion;
      const checks = ticket.checks as readonly C[];
      if (!checks.some(isKept)) return [];
      portion.ticket = { ...ticket, checks: checks.filter((check) => !isKept(check)) };
      return [
        { counters, charges: [], attempt: 1, ticket: { token: ticket.token, checks: checks.filter(isKept) } },
      ];
    });
    const permits = new Reservation(kept, this.#scope);
    permits.start(new Deadline());
    return () => permits.settle();
  }

  /** Gives back everything, for work that will not start. It never rejects. */
  async cancel(): Promise<void> {
    const refundable = ({ charges }: Portion): Charge[] => charges.filter(({ check }) => !isPermit(check));
    await Promise.all(this.#portions.map((portion) => this.#giveBack(portion, refundable(portion))));
  }

  async #save(
    { counters, ticket: { token, claim }, attempt }: Portion,
    result?: ClaimResult,
  ): Promise<Settlement> {
    const saved =
      claim && result && (await managed(counters).save({ token, claim, attempt, ...result }, this.#scope));
    // While a save is retried, the lease keeps a retry of the request from being told that the outcome is unknown.
    if (saved?.kind === "unsaved") this.#scope.waitUntil(saved.retries.finally(this.#stopRenewing));
    else this.#stopRenewing();
    return saved?.kind ?? "abandoned";
  }

  /** Frees a portion's claim and permits, and refunds `charges`. Where a token makes a repeat safe, it is retried. */
  async #giveBack(portion: Portion, charges: readonly Charge[]): Promise<unknown> {
    const { counters, ticket } = portion;
    const scope = this.#scope;
    const release = (sent: Ticket): Promise<void> =>
      persistInBackground(scope, "release", () => managed(counters).release(sent, scope));
    if (ticket.claim) return release({ ...ticket, refund: charges.map(({ check }) => check) });
    if (counters.partitionOf && (charges.length > 0 || hasPermits(portion))) {
      // The permits go with the first refund. A token refunds only once, so each of the others needs its own.
      const [first, ...others] = toRefundCalls(charges);
      const token = ticket.token || crypto.randomUUID();
      return Promise.all([
        release({ ...ticket, token, refund: first?.checks ?? [], chargedAt: first?.chargedAt }),
        ...others.map(({ checks, chargedAt }) =>
          release({ token: crypto.randomUUID(), checks, refund: checks, chargedAt }),
        ),
      ]);
    }
    return Promise.all([
      hasPermits(portion) && this.#releasePermits(portion),
      refund(charges, scope).catch((error) => reportFailure(scope, "refund", error)),
    ]);
  }

  /** It is tried once: a permit that is left behind lapses with its lease. */
  #releasePermits({ counters, ticket: { token, checks } }: Portion): Promise<unknown> {
    return managed(counters)
      .release({ token, checks }, this.#scope)
      .catch((error) => reportFailure(this.#scope, "release", error));
  }
}

/** Renews a portion's claim and permits until the returned function is called. Only a claim can be lost. */
export function keepLeases(
  portion: Portion,
  { remainingMs, onLost }: Pick<Lease, "remainingMs" | "onLost">,
  scope: CallScope,
): () => void {
  const { claim, checks } = portion.ticket;
  const leaseMs = Math.min(
    claim?.leaseMs ?? Infinity,
    ...checks.filter(isPermit).map((check) => check.windowMs),
  );
  const renew = async (extraMs: number): Promise<boolean> => {
    const sentTtlMs = claim?.ttlMs;
    const isOwner = await managed(portion.counters).renew(portion.ticket, extraMs, scope);
    // A renewal that was overtaken by `raiseTtl` has written the old ttl back.
    return isOwner && claim?.ttlMs !== sentTtlMs ? renew(extraMs) : isOwner;
  };
  return keepLease({ leaseMs, renew, remainingMs, onLost: claim ? onLost : ignore }, scope);
}

function hasPermits({ ticket }: Portion): boolean {
  return ticket.token !== "" && ticket.checks.some(isPermit);
}
