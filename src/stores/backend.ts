/**
 * What a database has to offer to become a store: the atomic operations of `Store`. A backend has no deadline, retry
 * or budget of its own, and any error that it throws is a store failure. `createStore` adds the rest, and may call an
 * operation that has a token more than once.
 *
 * The rules to apply are pure functions, in `limits/algorithms` and `idempotency/record.ts`.
 */
import type { StoreWarning } from "./call-scope.ts";
import type { Store } from "./store.ts";

export type StoreBackend = Store<BackendCall>;

/** One call to a backend. A backend that makes one small round trip for each call can ignore all of it. */
export interface BackendCall {
  /** Aborts once nobody waits for the call, so that what is still unsent can stay so. */
  readonly signal: AbortSignal;
  warn(warning: StoreWarning): void;
  /** Call before each round trip after the first. It starts the deadline again, and throws if no trip may be made. */
  addRoundTrip(): void;
  /** Starts the deadline again, with time to send and receive this many bytes. */
  allowForBytes(bytes: number): void;
  /** Says that the call travels with others. Calls that fail in the same batch count as one failure. */
  joinBatch(batch: object): void;
}
