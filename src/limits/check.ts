import type { RoutedCheck } from "../core/partitions.ts";
import type { Refusal } from "../http/problem.ts";
import type { Quota } from "../http/rate-limit-fields.ts";
import type { CallScope } from "../stores/call-scope.ts";
import { type Subject, subjectKey, subjectOfKey } from "../stores/keys.ts";
import type { Counters } from "../stores/store.ts";
import type { Decision } from "./algorithms/algorithm.ts";
import type { Limit } from "./limit.ts";
import { type CurrentPeriod, monthAt } from "./period.ts";
import type { Scope } from "./policy.ts";

/** A policy's decision on one request. */
export interface PolicyDecision extends Decision, Quota {
  scope: Scope;
  /** If set, `allowed: false` refused nothing. */
  dryRun: boolean;
}

export interface PolicyCheck<Context> extends RoutedCheck {
  policy: Limit<Context>;
  home: unknown;
  /** Its permit is held until the response's body ends. */
  untilBody: boolean;
}

export function isSameCounter(a: Pick<PolicyCheck<never>, "key" | "home">, b: typeof a): boolean {
  return a.key === b.key && a.home === b.home;
}

/** The counter of one period is known by that period's start. */
function periodKey(owner: string, { scope, name }: Limit<never>, { startsAt }: CurrentPeriod): string {
  return `${owner}:${scope}:period:${startsAt}:${name}`;
}

/** `period` is given if the policy has one. */
export function toCheck<Context>(
  { prefix = "", home }: Counters & { prefix?: string },
  subject: Subject,
  policy: Limit<Context>,
  cost: number,
  period?: CurrentPeriod,
): PolicyCheck<Context> {
  const { algorithm, limit, burst, dryRun, countReplays, counters, blockForMs, untilBody, prefetch } = policy;
  const owner = subjectKey(prefix, subject);
  return {
    key: period ? periodKey(owner, policy, period) : owner + policy.keySuffix,
    blockKey: subject.kind === "global" ? undefined : owner + policy.blockSuffix,
    id: subject.id,
    algorithm,
    limit,
    windowMs: period ? period.endsAt - period.startsAt : policy.windowMs,
    burst,
    // A limit of 0 refuses even what is free.
    cost: limit === 0 ? Math.max(1, cost) : cost,
    period,
    blockForMs,
    dryRun,
    countReplays,
    counters,
    isShared: subject.kind === "key",
    policy,
    home,
    untilBody,
    prefetch,
  };
}

const MIXED_PREFETCH = {
  type: "warning",
  code: "callback-failed",
  topic: "prefetch-unused",
  message:
    "edgeward: prefetch has no effect on a request that also has countIf, a policy without prefetch, or two on one counter",
} as const;

/** Whether batches may serve these checks. It warns if only some of them ask for that. */
export function canPrefetch<Context>(checks: readonly PolicyCheck<Context>[], scope: CallScope): boolean {
  if (!checks.some((check) => check.prefetch)) return false;
  // Of two checks on one counter only the last one's write stands, so the other's batch would be free.
  const isAlone = (check: PolicyCheck<Context>): boolean =>
    checks.find((other) => isSameCounter(other, check)) === check;
  if (checks.every((check) => check.prefetch && !check.policy.countIf && isAlone(check))) return true;
  scope.emit({ ...MIXED_PREFETCH });
  return false;
}

/** A check that was made in one calendar month, as it would be made now. Any other is returned as it is. */
export function inCurrentMonth<Context>(check: PolicyCheck<Context>, now: number): PolicyCheck<Context> {
  if (check.policy.period !== "month") return check;
  const period = monthAt(now);
  return {
    ...check,
    period,
    key: periodKey(subjectOfKey(check.key), check.policy, period),
  };
}

export function describeDecision<Context>(check: PolicyCheck<Context>, decision: Decision): PolicyDecision {
  const { policy, cost } = check;
  const { name, scope, dryRun } = policy;
  const { allowed, limit, remaining, resetMs, retryAfterMs } = decision;
  const windowMs = policy.algorithm === "concurrency" ? undefined : check.windowMs;
  return { name, scope, windowMs, cost, dryRun, allowed, limit, remaining, resetMs, retryAfterMs };
}

export function limitRefusal(decisions: readonly PolicyDecision[]): Refusal {
  const violated = decisions.filter(({ allowed, dryRun }) => !allowed && !dryRun);
  const waitMs = violated.reduce((longest, { retryAfterMs }) => Math.max(longest, retryAfterMs), 0);
  const extensions = { "violated-policies": violated.map((decision) => decision.name) };
  // A full server is not this caller's doing.
  if (violated.every(({ scope, windowMs }) => scope === "global" && !windowMs)) {
    const detail = "The server has too many requests in flight.";
    return { code: "overloaded", status: 503, detail, retryAfterMs: waitMs, extensions };
  }
  if (waitMs === Infinity) {
    const detail = violated.some(({ limit }) => limit === 0)
      ? "This caller has no quota."
      : "This request costs more than the limit ever allows.";
    return { code: "rate-limited", status: 429, detail, extensions };
  }
  return {
    code: "rate-limited",
    status: 429,
    detail: "Too many requests.",
    retryAfterMs: waitMs,
    extensions,
  };
}
