import { keepLease } from "../core/lease.ts";
import { ignore } from "../support/errors.ts";
import { type CallScope, reportFailure } from "./call-scope.ts";
import { pendingSaves } from "./resilience/pending-saves.ts";
import { persist, RETRY_FOR_MS } from "./resilience/retry.ts";
import {
  type Admission,
  type Check,
  type Claim,
  type Counters,
  isPermit,
  type Store,
  type Ticket,
} from "./store.ts";

/** What an admission took (charges, permits, a claim) and the ways to keep it, settle it or give it back. */
export class Hold {
  readonly ticket: Ticket;
  readonly attempt: number;
  /** Stops renewing, so that whatever is still held lapses with its lease. */
  letLapse: () => void = ignore;
  readonly #store: Counters;
  readonly #chargedAt: number;
  readonly #scope: CallScope;

  constructor(store: Counters, ticket: Ticket, { verdict, at, chargedAt = at }: Admission, scope: CallScope) {
    this.ticket = ticket;
    this.attempt = verdict.kind === "admitted" ? verdict.attempt : 0;
    this.#store = store;
    this.#chargedAt = chargedAt;
    this.#scope = scope;
  }

  keep(remainingMs: () => number, onLost: () => void): void {
    const { ticket } = this;
    if (!ticket.token) return;
    let leaseMs = ticket.claim?.leaseMs ?? Infinity;
    for (const check of ticket.checks) if (isPermit(check)) leaseMs = Math.min(leaseMs, check.windowMs);
    const renew = (extraMs: number): Promise<boolean> => this.#store.renew(ticket, extraMs, this.#scope);
    this.letLapse = keepLease({ leaseMs, renew, remainingMs, onLost }, this.#scope);
  }

  /** False after a takeover, and nothing if the first try failed: the rest happen in the background. */
  async save(payload: string, standIn: () => string): Promise<boolean | undefined> {
    const { token, claim } = this.ticket;
    const save = { token, claim: claim as Claim, attempt: this.attempt, payload, standIn };
    const isSaved = await pendingSaves(this.#store as Store).save(save, this.#scope, (retries) =>
      this.#scope.waitUntil(retries.finally(this.letLapse)),
    );
    if (isSaved !== undefined) this.letLapse();
    return isSaved;
  }

  /** Gives back all that was taken. With a claim, the refund is part of the release, and is retried with it. */
  async cancel(refund: readonly Check[]): Promise<void> {
    if (!this.ticket.claim) return void (await Promise.all([this.release(), this.refund(refund)]));
    this.letLapse();
    await this.#insist("release", async () => {
      const unrefunded = await this.#store.release({ ...this.ticket, refund }, this.#scope);
      if (unrefunded !== undefined) await this.refund(refund);
    });
  }

  /** Frees the key, and the permits with it. */
  async release(): Promise<void> {
    this.letLapse();
    if (this.ticket.token) await this.#insist("release", () => this.#store.release(this.ticket, this.#scope));
  }

  /** Tried once, as is a refund: a permit that is left behind lapses, and a charge expires. */
  async releasePermits(): Promise<void> {
    const { token, checks, claim } = this.ticket;
    if (!claim) this.letLapse();
    if (checks.some(isPermit))
      await this.#tryOnce("release", this.#store.release({ token, checks }, this.#scope));
  }

  async refund(checks: readonly Check[]): Promise<void> {
    if (checks.length > 0)
      await this.#tryOnce("refund", this.#store.refund(checks, this.#chargedAt, this.#scope));
  }

  #tryOnce(operation: string, call: Promise<unknown>): Promise<unknown> {
    return call.catch((error) => reportFailure(this.#scope, operation, error));
  }

  #insist<Result>(operation: string, call: () => Promise<Result>): Promise<Result | undefined> {
    return new Promise((resolve, reject) => {
      let isInBackground = false;
      const tries = persist(this.#scope, operation, RETRY_FOR_MS, call, () => {
        if (!isInBackground) this.#scope.waitUntil(tries);
        isInBackground = true;
        resolve(undefined);
      })
        .then(resolve, reject)
        .then(this.letLapse);
    });
  }
}
