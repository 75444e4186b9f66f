/**
 * Results that the store has not taken yet. The work behind them has happened, so they are worth more than
 * anything else that a process holds: without them, a retry is told that the outcome is unknown.
 *
 * A save that fails is retried in the background, at once when the store next answers, and before any retry of
 * its key is admitted.
 */

import { backoff } from "../../async/backoff.ts";
import type { Claim } from "../../idempotency/record.ts";
import { ignore } from "../../support/errors.ts";
import { unref } from "../../support/runtime.ts";
import { type CallScope, reportFailure } from "../call-scope.ts";
import type { Store } from "../store.ts";
import { StoreError } from "../store-error.ts";
import { newBudget } from "./budget.ts";
import { RETRY_FOR_MS } from "./retry.ts";

/** A result that does not fit these bounds is retried for a minute, and then given up. */
const MAX_BYTES = 32 * 2 ** 20;
const MAX_SAVES = 10_000;
/** A larger result is not sent a second time while it is on its way. */
const SMALL_BYTES = 64 * 1024;
const SWEEP_EVERY_MS = 1000;

export interface Save {
  token: string;
  claim: Claim;
  attempt: number;
  payload: string;
  /** What to store instead if the store refuses the payload for its size. */
  payloadIfTooLarge(): string;
}

/** `stale`: another run has taken over. `unsaved`: the first try failed, and `retries` is the first minute of others. */
export type SaveResult = { kind: "saved" | "stale" } | { kind: "unsaved"; retries: Promise<void> };

interface Pending {
  key: string;
  /** Dropped once it is done with. V8 keeps a Map's deleted entries for a while, and this would keep its request. */
  save: Save | undefined;
  bytes: number;
  expiresAt: number;
  /** From when a retry of the key sends it again: after a failure, or once the first try has outlasted the lease. */
  overdueAt: number;
  sendsInFlight: number;
}

/** For work that no longer keeps its request in memory, and reports nothing, such as a save after its first minute. */
export function detachedScope(): CallScope {
  return { budget: newBudget(), emit: ignore, waitUntil: ignore };
}

export class PendingSaves {
  readonly #store: Store;
  readonly #byKey = new Map<string, Pending>();
  #bytes = 0;
  #sweepAt = 0;
  /** The retries that will cut their wait short when the store answers. */
  readonly #sleepers = new Set<() => void>();

  constructor(store: Store) {
    this.#store = store;
  }

  async save(save: Save, scope: CallScope): Promise<SaveResult> {
    const now = performance.now();
    const pending = {
      key: save.claim.key,
      save,
      bytes: save.payload.length,
      expiresAt: now + Math.max(save.claim.ttlMs, save.claim.leaseMs),
      overdueAt: now + save.claim.leaseMs,
      sendsInFlight: 0,
    };
    if (now >= this.#sweepAt) this.#sweep(now);
    // It is kept from the start, since a large first try can outlast the claim's lease.
    const wasKept = this.#keep(pending);
    const isSaved = await this.#send(pending, scope);
    if (typeof isSaved === "boolean") return { kind: isSaved ? "saved" : "stale" };
    pending.overdueAt = now;
    const retries = this.#retry(pending, scope, performance.now() + RETRY_FOR_MS, false);
    if (wasKept || this.#keep(pending))
      retries.then(() => this.#retry(pending, detachedScope(), pending.expiresAt, true)).catch(ignore);
    return { kind: "unsaved", retries };
  }

  has(key: string): boolean {
    return this.#byKey.size > 0 && this.#byKey.has(key);
  }

  /** Tries to save this key's result now, if it is overdue. */
  async flush(key: string, scope: CallScope): Promise<void> {
    const pending = this.#byKey.get(key);
    if (!pending || performance.now() < pending.overdueAt) return;
    if (pending.expiresAt <= performance.now()) this.#forget(pending);
    else if (pending.sendsInFlight === 0 || pending.bytes <= SMALL_BYTES) await this.#send(pending, scope);
  }

  /** Call when the store has answered. */
  wake(): void {
    for (const wake of this.#sleepers) wake();
  }

  /** On Workers the retries end with their request, and leave the result here. The oldest come first. */
  #sweep(now: number): void {
    this.#sweepAt = now + SWEEP_EVERY_MS;
    for (const old of this.#byKey.values()) {
      if (old.expiresAt > now) break;
      this.#forget(old);
    }
  }

  #keep(pending: Pending): boolean {
    const { key } = pending;
    const fits = this.#byKey.size < MAX_SAVES && this.#bytes + pending.bytes <= MAX_BYTES;
    if (!fits || this.#byKey.has(key)) return false;
    this.#byKey.set(key, pending);
    this.#bytes += pending.bytes;
    return true;
  }

  #forget(pending: Pending): void {
    pending.save = undefined;
    const { key } = pending;
    const kept = this.#byKey.get(key);
    if (kept !== pending) return;
    this.#byKey.delete(key);
    this.#bytes -= kept.bytes;
  }

  async #send(pending: Pending, scope: CallScope): Promise<boolean | StoreError> {
    const { save } = pending;
    if (!save) return true;
    pending.sendsInFlight++;
    try {
      const isSaved = await this.#store.settle(save.token, save.claim, save.attempt, save.payload, scope);
      this.#forget(pending);
      this.wake();
      return isSaved;
    } catch (error) {
      const failure = reportFailure(scope, "settle", error);
      if (!failure.isTooLarge || save.payload === save.payloadIfTooLarge()) return failure;
      save.payload = save.payloadIfTooLarge();
      return await this.#send(pending, scope);
    } finally {
      pending.sendsInFlight--;
    }
  }

  async #retry(pending: Pending, scope: CallScope, endsAt: number, isDetached: boolean): Promise<void> {
    // Where calls are limited, the few that are left have to cover more time.
    const hasFewCalls = scope.budget.callsLeft < Infinity;
    const delay = backoff({
      base: hasFewCalls ? 500 : 100,
      cap: hasFewCalls ? 10_000 : 2000,
      jitter: "equal",
    });
    let wasWoken = false;
    for (let attempt = 1; pending.save && performance.now() < endsAt; attempt++) {
      // A save that fails although other calls succeed must not be sent after each of those.
      wasWoken = await this.#sleep(delay(attempt), !wasWoken, isDetached);
      const result = await this.#send(pending, scope);
      if (result instanceof StoreError && result.reason === "call-budget") return;
    }
    if (isDetached) this.#forget(pending);
  }

  /** Resolves with true if it was cut short. */
  #sleep(delayMs: number, canBeWoken: boolean, isDetached: boolean): Promise<boolean> {
    return new Promise((resolve) => {
      const end = (wasWoken: boolean): void => {
        clearTimeout(timer);
        this.#sleepers.delete(wake);
        resolve(wasWoken);
      };
      const wake = (): void => end(true);
      const timer = setTimeout(() => end(false), delayMs);
      if (isDetached) unref(timer);
      if (canBeWoken) this.#sleepers.add(wake);
    });
  }
}
