import { EdgewardError } from "../support/errors.ts";
import type { Post } from "./redis/drivers/post.ts";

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
  /** The store refused the call for its size, and would refuse it again. */
  isTooLarge?: boolean;
  /** What the failure is evidence about, if that is known: only this call, or the store as a whole. */
  extent?: "call" | "store";

  constructor(
    reason: StoreFailure,
    message: string,
    details?: Partial<Pick<StoreError, "isUndelivered" | "isTooLarge" | "extent">>,
  ) {
    super("store-unavailable", `edgeward: ${message}`);
    this.reason = reason;
    Object.assign(this, details);
  }
}

export type StoreEvent =
  | { type: "store-error"; operation: string; reason: StoreFailure; message: string }
  | {
      type: "warning";
      code: "time-refused" | "no-caller" | "callback-failed";
      /** Tells apart the warnings that share a code. Later releases add topics, and no codes. */
      topic?: string;
      message: string;
    };

/** How a store tells the deadline of a call what is happening to it. */
export interface CallProgress {
  /** The caller has had its answer or has given up, so what is still unsent can stay so. */
  readonly isOver: boolean;
  /** The first pipeline that carried the call. */
  pipeline: object | undefined;
  /** Starts the deadline again, for a further exchange or a large one, and allows for this many bytes. */
  restartDeadline(bytes: number): void;
}

/** The request, or other piece of work, on whose behalf a store is called. */
export interface CallScope {
  /** How many more HTTP calls it may make. Finite on Workers only, where subrequests are rationed. */
  readonly budget: { callsLeft: number };
  /** A cheaper way than `fetch`, where the platform has one. */
  readonly post?: Post | undefined;
  readonly progress?: CallProgress | undefined;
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
  return new StoreError("call-budget", "this request has used its share of the Worker's subrequests", {
    extent: "call",
  });
}
