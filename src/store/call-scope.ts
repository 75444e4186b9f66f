import { EdgewardError } from "../support/errors.ts";
import type { Post } from "./post.ts";

export type StoreFailure =
  | "timeout"
  | "unreachable"
  | "unauthorized"
  | "quota"
  | "malformed"
  | "rejected"
  | "circuit-open"
  | "call-budget"
  | "full";

/** A store call failed. The message never holds a token, a body or a command. */
export class StoreError extends EdgewardError {
  readonly reason: StoreFailure;
  /** No connection was made, so the call is known not to have been applied. */
  isUndelivered = false;

  constructor(reason: StoreFailure, message: string) {
    super("store-unavailable", `edgeward: ${message}`);
    this.reason = reason;
  }
}

export type StoreEvent =
  | { type: "store-error"; operation: string; reason: StoreFailure; message: string }
  | { type: "warning"; code: "time-refused" | "no-caller" | "callback-failed"; message: string };

/** The request, or other piece of work, on whose behalf a store is called. */
export interface CallScope {
  /** How many more HTTP calls it may make. Finite on Workers only, where subrequests are rationed. */
  readonly budget: { callsLeft: number };
  /** A cheaper way than `fetch`, where the platform has one. */
  readonly post?: Post | undefined;
  emit(event: StoreEvent): void;
  /** Keeps the runtime from dropping work that outlasts the response. */
  waitUntil(work: Promise<unknown>): void;
}

/** Reports a failed store call. Anything else is a fault in the program, and is thrown on. */
export function reportFailure(scope: CallScope, operation: string, error: unknown): StoreError {
  if (!(error instanceof StoreError)) throw error;
  scope.emit({ type: "store-error", operation, reason: error.reason, message: error.message });
  return error;
}

export function outOfCalls(): StoreError {
  return new StoreError("call-budget", "this request has used its share of the Worker's subrequests");
}
