/** One question to one store, and what its answer, or its failure, means for the request. */
import type { Refusal } from "../http/problem.ts";
import { type Keyed, toClaim } from "../idempotency/claim.ts";
import { claimRefusal, STORE_UNAVAILABLE } from "../idempotency/refusals.ts";
import { describeDecision, limitRefusal, type PolicyCheck, type PolicyDecision } from "../limits/check.ts";
import { reportFailure } from "../stores/call-scope.ts";
import { Hold } from "../stores/hold.ts";
import { localCounters } from "../stores/resilience/fallback.ts";
import { admitClaim, pendingSaves } from "../stores/resilience/pending-saves.ts";
import {
  type Admission,
  type Claim,
  type Counters,
  type Decision,
  isPermit,
  type Store,
} from "../stores/store.ts";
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
  for (const [check, decision] of charges)
    passage.visit.charged.push({ store, check: check as PolicyCheck<never>, decision });
  if (verdict.kind === "admitted")
    return { kind: "admitted", grants: [{ hold: new Hold(store, ticket, admission, passage), charges }] };
  if (verdict.kind === "finished") return { kind: "replay", payload: verdict.payload };
  if (verdict.kind !== "limited") return { kind: "refused", refusal: claimRefusal(verdict) };
  return { kind: "refused", refusal: await withOuterWaits(passage, limitRefusal(passage.visit.rateLimit)) };
}

/** Returns the refusal of a caller who is over a limit, if the key has no record. It charges nothing. */
export async function refuseUnread<Context>(
  settings: Settings<Context>,
  passage: Passage<Context>,
  named: Omit<Keyed, "fingerprint">,
  allChecks: PolicyCheck<Context>[],
): Promise<Refusal | undefined> {
  const checks = allChecks.filter((check) => !check.policy.counters);
  if (checks.length === 0 || !settings.idempotency) return undefined;
  const store = settings.store(passage.context);
  // No record has this fingerprint, so any record gives "mismatch" and none sends its result.
  const claim = toClaim(store.prefix, { ...named, fingerprint: "unread" }, settings.idempotency.terms);
  if (pendingSaves(store).has(claim.key)) return undefined;
  try {
    const admission = await store.admit({ token: "", checks, claim, peek: true }, passage);
    if (admission.verdict.kind !== "limited") return undefined;
    noteDecisions(settings, passage, checks, admission);
    return limitRefusal(passage.visit.rateLimit);
  } catch (error) {
    reportFailure(passage, "admit", error);
    return STORE_UNAVAILABLE;
  }
}

/** Middleware further out has charged this request, and may have nothing left for its retry. */
async function withOuterWaits<Context>(passage: Passage<Context>, refusal: Refusal): Promise<Refusal> {
  let { retryAfterMs } = refusal;
  if (retryAfterMs === undefined) return refusal;
  const { visit } = passage;
  for (const { store, check, decision } of visit.charged) {
    const isRunningLow = decision.remaining < check.cost || decision.remaining * 2 <= check.burst;
    if (!isRunningLow || check.dryRun || isPermit(check) || check.policy.countIf) continue;
    let waitMs = decision.remaining < check.cost ? decision.resetMs : 0;
    try {
      if (!check.policy.counters)
        waitMs =
          (await store.admit({ token: "", checks: [check], peek: true }, passage)).decisions[0]
            ?.retryAfterMs ?? 0;
    } catch (error) {
      reportFailure(passage, "admit", error);
    }
    retryAfterMs = Math.max(retryAfterMs, waitMs);
    visit.advertised = visit.advertised.map((shown) =>
      shown === decision ? { ...shown, retryAfterMs: waitMs } : shown,
    );
  }
  return { ...refusal, retryAfterMs };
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
