/** The second step: one atomic call that decides every limit and takes the claim. */
import { toClaim } from "../idempotency/claim.ts";
import type { PolicyCheck } from "../limits/check.ts";
import type { Hold } from "../stores/hold.ts";
import { awaitRecord } from "../stores/resilience/polls.ts";
import { type Claim, isPermit, type Store } from "../stores/store.ts";
import { ask, type Charge, type Entry, type Grant } from "./ask.ts";
import type { Intent } from "./identify.ts";
import type { Settings } from "./options.ts";
import type { Passage } from "./passage.ts";

export async function admit<Context>(
  settings: Settings<Context>,
  passage: Passage<Context>,
  { keyed, checks }: Intent<Context>,
): Promise<Entry<Context>> {
  const own = checks.filter((check) => !check.policy.counters);
  let entry: Entry<Context> = { kind: "admitted", grants: [] };
  if (keyed && settings.idempotency) {
    const store = settings.store(passage.context);
    const claim = toClaim(store.prefix, keyed, settings.idempotency.terms);
    entry = await askWithClaim(settings, passage, store, own, claim);
  } else if (own.length > 0) {
    entry = await ask(settings, passage, settings.store(passage.context), own);
  }

  // A limiter with counters of its own cannot join that call. It goes last, so that replays are spared.
  for (const check of checks) {
    const { counters } = check.policy;
    if (!counters || !(entry.kind === "admitted" || (check.countReplays && isFromRecord(entry)))) continue;
    const next = await ask(settings, passage, counters, [check]);
    const grants = entry.kind === "admitted" ? entry.grants : [];
    if (next.kind === "admitted") {
      grants.push(...next.grants);
    } else {
      await Promise.all(grants.map(undo));
      entry = next;
    }
  }
  return entry;
}

function isFromRecord<Context>(entry: Entry<Context>): boolean {
  return (
    entry.kind === "replay" || (entry.kind === "refused" && entry.refusal.code.startsWith("idempotency-"))
  );
}

/** With `wait`, a duplicate of a running request gets its result, or its place if it gives the key up. */
async function askWithClaim<Context>(
  settings: Settings<Context>,
  passage: Passage<Context>,
  store: Store,
  checks: PolicyCheck<Context>[],
  claim: Claim,
): Promise<Entry<Context>> {
  const waitMs = settings.idempotency?.waitMs ?? 0;
  const endsAt = performance.now() + waitMs;
  let entry = await ask(settings, passage, store, checks, claim);
  while (waitMs > 0 && entry.kind === "refused" && entry.refusal.code === "idempotency-key-in-use") {
    const record = await awaitRecord(store, claim.key, endsAt, passage.visit.signal, passage);
    if (!record) break;
    if (record.state === "finished" && record.fingerprint === claim.fingerprint)
      return { kind: "replay", payload: record.payload };
    const uncharged = checks.filter((check) => !check.countReplays);
    entry = await ask(settings, passage, store, uncharged, claim);
  }
  return entry;
}

/** Gives back all that was granted to a request whose handler will not start. */
export function undo<Context>({ hold, charges }: Grant<Context>): Promise<unknown> {
  const refunds = charges.filter(([check]) => !isPermit(check));
  for (const [check, decision] of refunds) decision.remaining += check.cost;
  return hold.cancel(refunds.map(([check]) => check));
}

export function refund<Context>(hold: Hold, charges: Charge<Context>[]): Promise<void> {
  for (const [check, decision] of charges) decision.remaining += check.cost;
  return hold.refund(charges.map(([check]) => check));
}
