import type { RefusalReason } from "../core/reserve.ts";
import type { Refusal } from "../http/problem.ts";
import { FINGERPRINT_VERSION } from "./fingerprint.ts";

const STORE_UNAVAILABLE: Refusal = {
  code: "store-unavailable",
  status: 503,
  detail: "The store cannot be reached, so the request was not run.",
  retryAfterMs: 2000,
};

export const UNREADABLE: Refusal = {
  code: "idempotency-record-unreadable",
  status: 500,
  detail: "This key's record is corrupt or in a newer format, so the request was not run.",
};

export function unavailable(extensions?: {
  originalStatus?: number | undefined;
  location?: string | undefined;
}): Refusal {
  const detail = "This key's request has already run, but its response could not be kept.";
  return { code: "idempotency-response-unavailable", status: 410, detail, extensions: { ...extensions } };
}

/** The answer when a record, or the failure of its store, neither admits the request nor gives its result. */
export function claimRefusal(reason: RefusalReason): Refusal {
  switch (reason.kind) {
    case "mismatch":
      // Another version's fingerprint cannot tell us that the requests differ.
      if (!reason.fingerprint.startsWith(FINGERPRINT_VERSION)) return UNREADABLE;
      return {
        code: "idempotency-key-reused",
        status: 422,
        detail: "This key was used for a different request.",
      };
    case "running":
      return {
        code: "idempotency-key-in-use",
        status: 409,
        detail: "This key's request is still running.",
        retryAfterMs: 1000,
      };
    case "abandoned":
      return {
        code: "idempotency-outcome-unknown",
        status: 500,
        detail: "This key's request was interrupted, and may or may not have taken effect.",
      };
    default:
      return reason.kind === "unreadable" ? UNREADABLE : STORE_UNAVAILABLE;
  }
}
