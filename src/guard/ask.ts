/** One question to one store, and what its answer, or its failure, means for the request. */
import type { Refusal } from "../http/problem.ts";
import { claimRefusal, STORE_UNAVAILABLE } from "../idempotency/refusals.ts";
import {
  describeDecision,
  limitRefusal,
  type PolicyCheck,
  type PolicyDecision,
} from "../rate-limit/check.ts";
import { localCounters } from "../rate-limit/fallback.ts";
import { reportFailure } from "../store/call-scope.ts";
import { Hold } from "../store/hold.ts";
import { admitClaim } from "../store/pending-saves.ts";
import {
  type Admission,
  type Claim,
  type Counters,
  type Decision,
  isPermit,
  type Store,
} from "../store/store.ts";
import type { Settings } from "./options.ts";
import type { Passage } from "./passage.ts";

export type Charge<Context> = [check: PolicyCheck<Context>, decision: PolicyDecision];

/** What one store granted: the hold, and each check that it charged. */
export interface Grant<Context> {
  hold: Hold;
  charges: Charge<Context>[];
}

export type Entry<Context> =
  | { kind: "admitted"; grants: Grant<Context>[] }
  | { kind: "replay"; payload: string }
  | { kind: "refused"; refusal: Refusal };

export async function ask<Context>(
  settings: Settings<Context>,
  passage: Passage<Context>,
  store: Counters,
  checks: PolicyCheck<Context>[],
  claim?: Claim,
): Promise<Entry<Context>> {
  const { onStoreError } = settings;
  // A key cannot be guarded by one process alone.
  const deniesOnError = !!claim || (onStoreError === "deny" && checks.some((check) => !check.dryRun));
  const token = claim || checks.some(isPermit) ? crypto.randomUUID() : "";
  const ticket = { token, checks, claim, refundIfLate: deniesOnError };
  let admission: Admission;
  try {
    admission = await (claim ? admitClaim(store as Store, ticket, passage) : store.admit(ticket, passage));
    localCounters(store).observe(ticket, admission);
  } catch (error) {
    reportFailure(passage, "admit", error);
    if (deniesOnError) return { kind: "refused", refusal: STORE_UNAVAILABLE };
    if (onStoreError !== "local") return { kind: "admitted", grants: [] };
    store = localCounters(store);
    admission = await store.admit(ticket, passage);
  }

  const { verdict } = admission;
  const charges = noteDecisions(settings, passage, checks, admission);
  if (verdict.kind === "admitted")
    return { kind: "admitted", grants: [{ hold: new Hold(store, ticket, admission, passage), charges }] };
  if (verdict.kind === "finished") return { kind: "replay", payload: verdict.payload };
  return {
    kind: "refused",
    refusal: verdict.kind === "limited" ? limitRefusal(passage.visit.rateLimit) : claimRefusal(verdict),
  };
}

/** A policy that was decided further out, and again here, is listed once. */
function replacing(earlier: readonly PolicyDecision[], latest: PolicyDecision[]): PolicyDecision[] {
  const stands = ({ name, scope, windowMs }: PolicyDecision): boolean =>
    !latest.some((other) => name === other.name && scope === other.scope && windowMs === other.windowMs);
  return earlier.filter(stands).concat(latest);
}

/** Adds the decisions to the visit, for the handler, the headers and middleware further in. Gives the charges. */
function noteDecisions<Context>(
  { dialects }: Settings<Context>,
  { visit }: Passage<Context>,
  checks: PolicyCheck<Context>[],
  { verdict, decisions, at }: Admission,
): Charge<Context>[] {
  const charges: Charge<Context>[] = [];
  const described = checks.map((check, index) => {
    const decision = describeDecision(check, decisions[index] as Decision);
    visit.decidedAt = at;
    if (verdict.kind === "admitted" && decision.allowed && check.cost > 0) {
      charges.push([check, decision]);
      visit.charged.push(check);
    }
    return decision;
  });
  visit.rateLimit = replacing(visit.rateLimit, described);
  if (dialects.length > 0) {
    const shown = described.filter((decision) => !decision.dryRun);
    visit.advertised = replacing(visit.advertised, shown);
  }
  return charges;
}
