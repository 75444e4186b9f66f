/**
 * What the guard needs from storage. A store knows counters, claims and leases, and nothing of HTTP: keys are
 * given to it whole and payloads are opaque text. Each operation is atomic, and the store owns the clock.
 */
import { invalid } from "../support/options.ts";
import type { CallScope } from "./call-scope.ts";

export type Algorithm = "sliding" | "bucket" | "fixed" | "concurrency";

/** One policy, applied to one counter. */
export interface Check {
  key: string;
  /** The subject as it is, for a limiter that names its own keys. Our stores never read it. */
  id: string;
  algorithm: Algorithm;
  limit: number;
  /** The window or, for `concurrency`, a permit's lease. */
  windowMs: number;
  /** The most that can be spent at once. Differs from `limit` for `bucket` only. */
  burst: number;
  cost: number;
  /** Counts, but refuses nothing. */
  dryRun: boolean;
  /** Applies even when the record decides the answer. */
  countReplays: boolean;
}

export interface Decision {
  allowed: boolean;
  limit: number;
  remaining: number;
  /** The time until the quota is full again. */
  resetMs: number;
  /** The true wait: 0 when allowed, and `Infinity` for a cost that never fits. */
  retryAfterMs: number;
}

export interface Claim {
  key: string;
  fingerprint: string;
  leaseMs: number;
  ttlMs: number;
  /** Takes over a claim whose lease has ended. */
  rerun: boolean;
}

/** All that one request asks of the store. */
export interface Ticket {
  /** Names the owner of the claim and the permits. Empty when the ticket asks for neither. */
  token: string;
  checks: readonly Check[];
  claim?: Claim | undefined;
  /** Decides, and changes nothing. */
  peek?: boolean;
  /** The caller will not go ahead if the store fails, so a charge whose reply comes too late is refunded. */
  refundIfLate?: boolean;
  /** For `release`: the checks to refund in the same step, if that call is the one that ends the claim. */
  refund?: readonly Check[];
}

export type Verdict =
  | { kind: "admitted"; attempt: number }
  | { kind: "finished"; payload: string }
  | { kind: "mismatch"; fingerprint: string }
  /** `released`: this token was given up before its ticket arrived. */
  | { kind: "limited" | "running" | "abandoned" | "unreadable" | "released" };

export interface Admission {
  verdict: Verdict;
  /** One for each check, in order. */
  decisions: Decision[];
  /** When the checks were decided, by the clock that the counters follow. */
  at: number;
  /** When they were charged, if that was by an earlier call with this token. */
  chargedAt?: number | undefined;
}

export type RecordState = "absent" | "running" | "abandoned" | "finished" | "unreadable";

export interface RecordView {
  state: RecordState;
  fingerprint: string;
  attempt: number;
  /** Empty unless finished. */
  payload: string;
}

export interface Resolution {
  /** The record is changed only if it is in one of these states. */
  from: readonly RecordState[];
  /** The result to give the record, or nothing to delete it. */
  payload?: string | undefined;
  ttlMs: number;
}

/** What limits need. The local fallback and a wrapped `@upstash/ratelimit` offer this much, and no claims. */
export interface Counters {
  /** Where the counts are. Two stores with an equal home share their counters. */
  readonly home: unknown;
  /** Epoch milliseconds for caches and headers: the `now` option, or else this machine's clock. */
  now(): number;
  /** Looks at the record, decides every check, and only if all agree charges them and takes the claim. */
  admit(ticket: Ticket, scope: CallScope): Promise<Admission>;
  /** Takes each check's cost back: from what was charged up to `chargedAt`, or else from the latest charges. */
  refund(checks: readonly Check[], chargedAt: number | undefined, scope: CallScope): Promise<void>;
  /** Extends the ticket's leases, each by its own length plus `extraMs`. False after a takeover. */
  renew(ticket: Ticket, extraMs: number, scope: CallScope): Promise<boolean>;
  /**
   * Gives up the ticket's permits and claim, and bars its token from claiming for one lease. If this call is the
   * one that ends the claim, and it has not made the ticket's refund, the result is when its checks were charged.
   */
  release(ticket: Ticket, scope: CallScope): Promise<number | undefined>;
}

export interface Store extends Counters {
  readonly prefix: string;
  /** Gives the claim its result. False, with nothing changed, after a takeover. */
  settle(token: string, claim: Claim, attempt: number, payload: string, scope: CallScope): Promise<boolean>;
  reset(key: string, scope: CallScope): Promise<void>;
  /** Gives the record as it was found, after applying `resolution` if there is one. */
  inspect(key: string, resolution: Resolution | undefined, scope: CallScope): Promise<RecordView>;
}

export function isPermit(check: Check): boolean {
  return check.algorithm === "concurrency";
}

export function markerKey(claim: Claim, token: string): string {
  return `${claim.key}:released:${token}`;
}

export function checkStore(store: Store | undefined): Store {
  return typeof store?.admit === "function"
    ? store
    : invalid("store", "a redisStore or a memoryStore", store);
}
