/** Turns a request's policies into checks: which counter each one charges, and how much. */
import { findClient } from "../http/address.ts";
import { isSameCounter, type PolicyCheck, toCheck } from "../limits/check.ts";
import { checkCost, type Scope } from "../limits/policy.ts";
import { GLOBAL, type Subject } from "../stores/keys.ts";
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
  for (const limit of await settings.limits(context)) {
    const cost = typeof limit.cost === "number" ? limit.cost : checkCost(await limit.cost(context));
    const counters = limit.counters ?? settings.store(context);
    addCheck(checks, toCheck(counters, subjectOf(limit.scope, user, frame, request), limit, cost));
  }
  // A counter that middleware further out has charged is charged only what more this one asks.
  for (const { check: earlier } of shared.charges) {
    for (const check of checks)
      if (isSameCounter(earlier, check)) check.cost = Math.max(0, check.cost - earlier.cost);
  }
  return checks;
}

/** Two policies on one counter become one check, as strict as either. */
function addCheck<Context>(checks: PolicyCheck<Context>[], check: PolicyCheck<Context>): void {
  const twin = checks.find((other) => isSameCounter(other, check));
  if (!twin) {
    checks.push(check);
    return;
  }
  const cost = Math.max(twin.cost, check.cost);
  if (twin.dryRun === check.dryRun ? check.burst < twin.burst : twin.dryRun) Object.assign(twin, check);
  twin.cost = cost;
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
