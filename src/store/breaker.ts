import { StoreError } from "./call-scope.ts";

const FAILURES_TO_OPEN = 5;
const PROBE_EVERY_MS = 2000;

/** Spares requests the wait for a store that is down, and lets one through now and then to see if it is back. */
export class Breaker {
  #failures = 0;
  #lastFailure: StoreError | undefined;
  /** Made once, since a stack trace would cost more than all the rest of a request. */
  #openError: StoreError | undefined;
  #succeededAt = -Infinity;
  #probeAt = 0;

  /** Gives the error to fail with at once, or nothing if the call may go ahead. */
  bar(now: number): StoreError | undefined {
    if (this.#failures < FAILURES_TO_OPEN) return undefined;
    // A probe is a date rather than a flag, since on Workers the probing request can vanish.
    if (now < this.#probeAt) return this.#openError;
    this.#probeAt = now + PROBE_EVERY_MS;
    return undefined;
  }

  succeeded(now: number): void {
    this.#failures = 0;
    this.#succeededAt = now;
  }

  /** Calls that failed in one pipeline count once, and a call that others overtook says nothing of the store. */
  failed(error: StoreError, startedAt: number, now: number): void {
    if (error === this.#lastFailure || startedAt < this.#succeededAt) return;
    this.#lastFailure = error;
    if (++this.#failures !== FAILURES_TO_OPEN) return;
    this.#probeAt = now + PROBE_EVERY_MS;
    this.#openError = new StoreError(
      "circuit-open",
      `store calls are paused after repeated failures (${error.reason})`,
    );
  }
}
