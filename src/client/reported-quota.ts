/** Holds calls to what an origin's RateLimit fields have reported. */
import type { QuotaReport } from "./read-quota.ts";
import { freeAt, SECOND_MS, type SentCall } from "./sent-calls.ts";

/** A reset that is no further off than this is simply waited for. */
const SHORT_RESET_MS = 5000;
/** One that is further off than this is probably a day's or a month's, and its callers should hear of that at once. */
const LONG_RESET_MS = 600_000;
/** A report is dropped this long after its reset, since later calls may be to routes that have no limit. */
const KEEP_MS = 60_000;

export interface ReportedQuota {
  update(report: QuotaReport, sentAt: number, nowMs: number): void;
  /** Notes a success that reported no quota, as after a change of plan. */
  noteSilence(): void;
  /** When a spent quota may have room again, and when it is sure to. Both are 0 if it is not spent. */
  spentUntil(): [earliest: number, latest: number];
  /** When the calls in flight leave room for another. */
  roomAt(inFlight: readonly SentCall[], nowMs: number): number;
  /** Takes the quota as reset, because a Retry-After has given a more exact time. */
  reset(nowMs: number): void;
}

/** How soon to try a spent quota. A bucket has room for one call long before its reset, when it has room for all. */
function firstTryMs({ resetMs, limit }: QuotaReport): number {
  if (resetMs <= SHORT_RESET_MS) return resetMs;
  return resetMs > LONG_RESET_MS ? 0 : Math.max(SECOND_MS, resetMs / limit);
}

export function createReportedQuota(): ReportedQuota {
  let held: QuotaReport | undefined;
  let reportedAt = 0;
  let retryAt = 0;
  let resetAt = 0;

  return {
    update(report, sentAt, nowMs) {
      // Replies overtake each other. Of calls that overlapped, the one that left the least was counted last.
      if (held && sentAt <= reportedAt && report.remaining > held.remaining) return;
      held = report;
      reportedAt = nowMs;
      resetAt = nowMs + report.resetMs;
      retryAt = nowMs + firstTryMs(report);
    },
    noteSilence() {
      // A short window's report soon lapses by itself. A day's or a month's would hold calls back until it ends.
      if (held && held.resetMs > LONG_RESET_MS) held = undefined;
    },
    spentUntil: () => (held?.remaining === 0 ? [retryAt, resetAt] : [0, 0]),
    roomAt(inFlight, nowMs) {
      if (!held || nowMs > resetAt + KEEP_MS) return 0;
      if (inFlight.length >= held.concurrency) return Infinity;
      // A call in flight may not be in the report yet. One that has outlasted the window no longer matters.
      const windowMs = Math.max(SECOND_MS, held.resetMs);
      return nowMs < resetAt
        ? Math.min(resetAt, freeAt(inFlight, held.remaining, windowMs))
        : freeAt(inFlight, held.limit, windowMs);
    },
    reset(nowMs) {
      retryAt = resetAt = nowMs;
    },
  };
}
