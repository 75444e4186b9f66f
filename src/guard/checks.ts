/** Turns a request's policies into checks: which counter each one charges, and how much. */
import { findClient } from "../http/address.ts";
import { isSameCounter, type PolicyCheck, toCheck } from "../limits/check.ts";
import { checkCost, isUnlimited } from "../limits/limit.ts";
import { currentPeriod } from "../limits/period.ts";
import type { Scope } from "../limits/policy.ts";
import { GLOBAL, optionalSubject, type Subject } from "../stores/keys.ts";
import { RequestCosts } from "./costs.ts";
import type { HostRequest } from "./host.ts";
import type { GuardFrame } from "./options.ts";

const NO_CALLER = {
  type: "warning",
  code: "no-caller",
  message:
    "edgeward: callers with no user and no client address share one limit. See the user and trustProxy options",
} as const;

const NO_PEER = {
  type: "warning",
  code: "no-caller",
  topic: "no-peer-address",
  message:
    "edgeward: trustProxy lists CIDR ranges, but this server gives no socket address to check against them, so " +
    "callers with no user share one limit. Pass the address as platform.address, or set trustProxy to a number of hops",
} as const;

export async function checksOf<Context>(
  frame: GuardFrame<Context>,
  request: HostRequest,
  user: Subject | undefined,
): Promise<PolicyCheck<Context>[]> {
  const { settings, shared } = frame;
  const { context } = frame.host;
  const checks: PolicyCheck<Context>[] = [];
  const limits = typeof settings.limits === "function" ? await settings.limits(context) : settings.limits;
  for (const limit of limits) {
    if (isUnlimited(limit)) continue;
    const cost = typeof limit.cost === "number" ? limit.cost : checkCost(await limit.cost(context));
    const counters = limit.counters ?? settings.store(context);
    const own =
      limit.key &&
      optionalSubject("key", `the key of ${JSON.stringify(limit.name)}`, await limit.key(context));
    const period = limit.period && (await currentPeriod(limit, context, counters.now(), frame));
    const check = toCheck(counters, own ?? subjectOf(limit.scope, user, frame, request), limit, cost, period);
    addCheck(checks, check);
  }
  for (const { check } of shared.charges) discount(checks, check);
  shared.costs ??= new RequestCosts();
  shared.costs.add({ frame, limits, checks, isAdmitted: false });
  return checks;
}

/** A counter that middleware further out has charged is charged only what more this one asks. */
function discount<Context>(checks: readonly PolicyCheck<Context>[], earlier: PolicyCheck<never>): void {
  for (const check of checks.filter((other) => isSameCounter(earlier, other) && other.limit > 0)) {
    check.cost = Math.max(0, check.cost - earlier.cost);
    earlier.untilBody ||= check.untilBody;
  }
}

/** Two policies on one counter become one check, as strict as either. */
function addCheck<Context>(checks: PolicyCheck<Context>[], check: PolicyCheck<Context>): void {
  const twin = checks.find((other) => isSameCounter(other, check));
  if (!twin) {
    checks.push(check);
    return;
  }
  const blockOf = ({ dryRun, blockForMs = 0 }: PolicyCheck<Context>): number => (dryRun ? 0 : blockForMs);
  const strictest = {
    cost: Math.max(twin.cost, check.cost),
    blockForMs: Math.max(blockOf(twin), blockOf(check)) || undefined,
    untilBody: twin.untilBody || check.untilBody,
  };
  if (twin.dryRun === check.dryRun ? check.burst < twin.burst : twin.dryRun) Object.assign(twin, check);
  Object.assign(twin, strictest);
}

export function clientAddress<Context>(
  { settings }: GuardFrame<Context>,
  request: HostRequest,
): string | undefined {
  return findClient(request.peerAddress, request.headers, settings.trust);
}

function subjectOf<Context>(
  scope: Scope,
  user: Subject | undefined,
  frame: GuardFrame<Context>,
  request: HostRequest,
): Subject {
  if (scope === "global") return GLOBAL;
  if (scope === "user" && user) return user;
  const address = clientAddress(frame, request);
  if (address) return { kind: "address", id: address };
  frame.emit({ ...(frame.settings.trustsRanges && !request.peerAddress ? NO_PEER : NO_CALLER) });
  return { kind: "address", id: "unknown" };
}
