/** The second step: one atomic call that decides every limit and takes the claim. */
import type { Refusal } from "../http/problem.ts";
import { toClaim } from "../idempotency/claim.ts";
import { claimRefusal, STORE_UNAVAILABLE } from "../idempotency/refusals.ts";
import { awaitRecord } from "../idempotency/wait.ts";
import {
  describeDecision,
  limitRefusal,
  type PolicyCheck,
  type PolicyDecision,
} from "../rate-limit/check.ts";
import { localCounters } from "../rate-limit/fallback.ts";
import { reportFailure } from "../store/call-scope.ts";
import { Hold } from "../store/hold.ts";
import {
  type Admission,
  type Claim,
  type Counters,
  isPermit,
  type Store,
  type Verdict,
} from "../store/store.ts";
import type { Intent } from "./identify.ts";
import type { Settings } from "./options.ts";
import type { Passage } from "./passage.ts";

/** What one store granted: the hold, and each check that it charged. */
export interface Grant<Context> {
  hold: Hold;
  charges: [check: PolicyCheck<Context>, decision: PolicyDecision][];
}

export type Entry<Context> =
  /** With a key, the first grant holds the claim. */
  | { kind: "admitted"; grants: Grant<Context>[] }
  | { kind: "replay"; payload: string }
  | { kind: "refused"; refusal: Refusal };

/** Nothing, if the store failed and the failure policy is not to count locally. */
type Reply<Context> = (Grant<Context> & { verdict: Verdict }) | undefined;

export async function admit<Context>(
  settings: Settings<Context>,
  passage: Passage<Context>,
  { keyed, checks }: Intent<Context>,
): Promise<Entry<Context>> {
  const grants: Grant<Context>[] = [];
  let entry: Entry<Context> = { kind: "admitted", grants };

  /** Takes in one store's reply. Where it `mustAnswer`, having none is a refusal. */
  const accept = (reply: Reply<Context>, mustAnswer: boolean): void => {
    const verdict = reply?.verdict;
    if (reply && verdict?.kind === "admitted") grants.push(reply);
    else if (verdict?.kind === "finished") entry = { kind: "replay", payload: verdict.payload };
    else if (verdict?.kind === "limited")
      entry = { kind: "refused", refusal: limitRefusal(passage.visit.rateLimit) };
    else if (verdict || mustAnswer)
      entry = { kind: "refused", refusal: verdict ? claimRefusal(verdict) : STORE_UNAVAILABLE };
  };
  const denies = (group: PolicyCheck<Context>[]): boolean =>
    settings.onStoreError === "deny" && group.some((check) => !check.dryRun);

  const own = checks.filter((check) => !check.policy.counters);
  if (keyed && settings.idempotency) {
    const store = settings.store(passage.context);
    accept(
      await askWithClaim(
        settings,
        passage,
        store,
        own,
        toClaim(store.prefix, keyed, settings.idempotency.terms),
      ),
      true,
    );
  } else if (own.length > 0) {
    accept(await ask(settings, passage, settings.store(passage.context), own), denies(own));
  }

  // A limiter with counters of its own cannot join that call. It goes last, so that replays are spared.
  for (const check of checks) {
    const { counters } = check.policy;
    if (!counters || !(entry.kind === "admitted" || (check.countReplays && grants.length === 0 && keyed)))
      continue;
    accept(await ask(settings, passage, counters, [check]), denies([check]));
  }
  if (entry.kind !== "admitted") await Promise.all(grants.map(undo));
  return entry;
}

/** Gives back all that was granted to a request whose handler will not start. */
export function undo<Context>({ hold, charges }: Grant<Context>): Promise<unknown> {
  const refunds = charges.filter(([check]) => !isPermit(check));
  return Promise.all([hold.release(), refund(hold, refunds)]);
}

export function refund<Context>(hold: Hold, charges: Grant<Context>["charges"]): Promise<void> {
  for (const [check, decision] of charges) decision.remaining += check.cost;
  return hold.refund(charges.map(([check]) => check));
}

/** With `wait`, a duplicate of a running request gets its result, or its place if it gives the key up. */
async function askWithClaim<Context>(
  settings: Settings<Context>,
  passage: Passage<Context>,
  store: Store,
  checks: PolicyCheck<Context>[],
  claim: Claim,
): Promise<Reply<Context>> {
  const waitMs = settings.idempotency?.waitMs ?? 0;
  const endsAt = waitMs && performance.now() + waitMs;
  let reply = await ask(settings, passage, store, checks, claim);
  while (waitMs > 0 && reply?.verdict.kind === "running") {
    const record = await awaitRecord(store, claim.key, endsAt, passage.visit.signal, passage);
    if (!record) break;
    if (record.state === "finished" && record.fingerprint === claim.fingerprint) {
      return { ...reply, verdict: { kind: "finished", payload: record.payload } };
    }
    reply = await ask(
      settings,
      passage,
      store,
      checks.filter((check) => !check.countReplays),
      claim,
    );
  }
  return reply;
}

async function ask<Context>(
  settings: Settings<Context>,
  passage: Passage<Context>,
  store: Counters,
  checks: PolicyCheck<Context>[],
  claim?: Claim,
): Promise<Reply<Context>> {
  const { visit } = passage;
  const ticket = { token: claim || checks.some(isPermit) ? crypto.randomUUID() : "", checks, claim };
  let admission: Admission;
  try {
    admission = await store.admit(ticket, passage);
  } catch (error) {
    reportFailure(passage, "admit", error);
    // A key cannot be guarded by one process alone.
    if (claim || settings.onStoreError !== "local") return undefined;
    store = localCounters(store);
    admission = await store.admit(ticket, passage);
  }

  const { verdict } = admission;
  if (checks.length > 0) visit.decidedAt = admission.at;
  const charges: Grant<Context>["charges"] = [];
  checks.forEach((check, index) => {
    const decision = describeDecision(check, admission.decisions[index] as PolicyDecision);
    const replacing = (earlier: readonly PolicyDecision[]): PolicyDecision[] => [
      ...earlier.filter(
        ({ name, scope, windowMs }) =>
          name !== decision.name || scope !== decision.scope || windowMs !== decision.windowMs,
      ),
      decision,
    ];
    visit.rateLimit = replacing(visit.rateLimit);
    if (!check.dryRun && settings.dialects.length > 0) visit.advertised = replacing(visit.advertised);
    if (verdict.kind !== "admitted" || !decision.allowed || check.cost === 0) return;
    charges.push([check, decision]);
    visit.charged.push(check);
  });
  return { verdict, hold: new Hold(store, ticket, admission, passage), charges };
}
