/** Switches over every event and code. A case that is added or removed stops this from compiling. */
import type { GuardEvent, Refusal, RefusalCode, StoreEvent, StoreFailure } from "edgeward";
import type { GuardEvent as HonoGuardEvent, Refusal as HonoRefusal } from "edgeward/hono";
import type { JobEvent } from "edgeward/jobs";
import { unreachable } from "./exhaustive.js";

export function needsOperator(reason: StoreFailure): boolean {
  switch (reason) {
    case "unauthorized":
    case "quota":
    case "malformed":
    case "rejected":
    case "full":
      return true;
    case "timeout":
    case "unreachable":
    case "circuit-open":
    case "call-budget":
      return false;
    default:
      return unreachable(reason);
  }
}

export function statusOf(code: RefusalCode): Refusal["status"] {
  switch (code) {
    case "idempotency-key-missing":
    case "idempotency-key-invalid":
    case "idempotency-user-missing":
      return 400;
    case "idempotency-key-in-use":
      return 409;
    case "idempotency-response-unavailable":
      return 410;
    case "request-too-large":
      return 413;
    case "idempotency-key-reused":
      return 422;
    case "rate-limited":
      return 429;
    case "idempotency-outcome-unknown":
    case "idempotency-record-unreadable":
      return 500;
    case "overloaded":
    case "store-unavailable":
      return 503;
    case "timeout":
      return 504;
    default:
      return unreachable(code);
  }
}

export function isCallersFault({ status }: HonoRefusal): boolean {
  switch (status) {
    case 400:
    case 409:
    case 410:
    case 413:
    case 422:
    case 429:
      return true;
    case 500:
    case 503:
    case 504:
      return false;
    default:
      return unreachable(status);
  }
}

function describeWarning({ code, message }: Extract<StoreEvent, { type: "warning" }>): string {
  switch (code) {
    case "time-refused":
    case "no-caller":
      return `check the setup: ${message}`;
    case "callback-failed":
      return `check the code: ${message}`;
    default:
      return unreachable(code);
  }
}

export function describeStoreEvent(event: StoreEvent): string {
  switch (event.type) {
    case "store-error":
      return `${event.operation}: ${event.message}${needsOperator(event.reason) ? "!" : ""}`;
    case "warning":
      return describeWarning(event);
    default:
      return unreachable(event);
  }
}

function isSafe({ outcome }: Extract<GuardEvent, { type: "settled" }>): boolean {
  switch (outcome) {
    case "saved":
    case "released":
      return true;
    case "abandoned":
    case "stale":
    case "unsaved":
      return false;
    default:
      return unreachable(outcome);
  }
}

export function describeGuardEvent(event: GuardEvent): string {
  switch (event.type) {
    case "admitted":
      return `attempt ${event.attempt ?? 1} under ${event.decisions.map(({ name }) => name).join()}`;
    case "replayed":
      return `replayed a ${event.status.toFixed()} in ${event.elapsedMs.toFixed()} ms`;
    case "refused":
      return `${statusOf(event.code)} ${event.status} ${event.retryAfterMs?.toFixed()} ${event.decisions.length}`;
    case "settled":
      return `${isSafe(event) ? "settled" : "in doubt"}${event.late ? ", late" : ""}`;
    case "late-error":
      return String(event.error);
    case "store-error":
    case "warning":
      return describeStoreEvent(event);
    default:
      return unreachable(event);
  }
}

export function describeJobEvent(event: JobEvent): string {
  switch (event.type) {
    case "job-done":
    case "job-lost":
      return `${event.id} at attempt ${event.attempt.toFixed()}`;
    case "job-retry":
    case "job-dead":
      return `${event.id} at attempt ${event.attempt.toFixed()}: ${event.error}`;
    case "store-error":
    case "warning":
      return describeStoreEvent(event);
    default:
      return unreachable(event);
  }
}

/** Events as a test of a listener would write them. A new required member stops these from compiling. */
export const guardEvents: HonoGuardEvent[] = [
  { type: "admitted", decisions: [], elapsedMs: 1 },
  { type: "replayed", status: 201, elapsedMs: 1 },
  { type: "refused", code: "timeout", status: 504, decisions: [], elapsedMs: 1 },
  { type: "settled", outcome: "saved", late: false, elapsedMs: 1 },
  { type: "late-error", error: null, elapsedMs: 1 },
  { type: "store-error", operation: "admit", reason: "quota", message: "", elapsedMs: 1 },
  { type: "warning", code: "no-caller", message: "", elapsedMs: 1 },
];

export const jobEvents: JobEvent[] = [
  { type: "job-done", id: "1", attempt: 1 },
  { type: "job-retry", id: "1", attempt: 1, error: null },
];
