/**
 * The engine's one way in. The guard, `runOnce` and `createLimiter` all ask for their limits and their claim here,
 * and get all of it or none. It knows nothing of HTTP.
 *
 * What can be decided atomically is one partition, and takes one call. A limiter with counters of its own is another
 * partition. If a later one refuses or fails, what the earlier ones granted is given back.
 */
import type { Claim, Verdict } from "../idempotency/record.ts";
import { type Check, type Decision, isPermit } from "../limits/algorithms/algorithm.ts";
import { type CallScope, reportFailure } from "../stores/call-scope.ts";
import { managed } from "../stores/managed.ts";
import type { FailurePolicy } from "../stores/resilience/fallback.ts";
import type { AdmitResult, Counters, Ticket } from "../stores/store.ts";
import { isMisuse, toStoreError } from "../stores/store-error.ts";
import { type Charge, type Leases, Reservation } from "./reservation.ts";

/** A check that may be counted somewhere other than in the order's store. */
export interface RoutedCheck extends Check {
  counters?: Counters | undefined;
}

/** What to reserve. */
export interface Order<C extends RoutedCheck> {
  /** Needed for a claim, and for each check that has no `counters`. */
  store: Counters | undefined;
  checks: readonly C[];
  claim?: Claim | undefined;
  /** A claim is never granted without its store, whatever this says. */
  onStoreError: FailurePolicy | "throw";
  /** Decides, and takes nothing. */
  peek?: boolean;
}

export type RefusalReason = Exclude<Verdict, { kind: "admitted" | "finished" }> | { kind: "store-failed" };

export interface CheckResult<C extends Check> extends Charge<C> {
  decision: Decision;
  /** By the clock that the counters follow. */
  decidedAt: number;
  /** Whether the reservation holds a charge, or a permit, for it. */
  isCharged: boolean;
}

/** `results` has each check that was decided. */
export type Admission<C extends Check> = { results: CheckResult<C>[] } & (
  | { kind: "admitted"; reservation: Reservation<C> }
  | { kind: "replay"; payload: string }
  | { kind: "refused"; reason: RefusalReason }
);

interface Partition<C> {
  counters: Counters;
  checks: readonly C[];
  claim?: Claim | undefined;
}

interface PartitionAnswer<C extends Check> {
  verdict: Verdict | { kind: "store-failed" };
  results: CheckResult<C>[];
  leases?: Leases | undefined;
}

/** The verdicts by which a record answers a request. Only checks that count replays apply to those. */
const FROM_RECORD = ["finished", "mismatch", "running", "abandoned", "unreadable"];

export async function reserve<C extends RoutedCheck>(
  order: Order<C>,
  scope: CallScope,
): Promise<Admission<C>> {
  const [first, ...others] = partitionsOf(order);
  let { verdict, results, leases } = first ? await ask(first, order, scope) : unlimited<C>();

  for (const partition of others) {
    const countsReplay = FROM_RECORD.includes(verdict.kind) && partition.checks[0]?.countReplays;
    if (verdict.kind !== "admitted" && !countsReplay) continue;
    const answer = await ask(partition, order, scope);
    if (answer.verdict.kind !== "admitted") {
      await new Reservation(results.filter(isCharged), leases, scope).cancel();
      results = results.map(givenBack);
      leases = undefined;
      verdict = answer.verdict;
    }
    results = [...results, ...answer.results];
  }

  if (verdict.kind === "finished") return { kind: "replay", payload: verdict.payload, results };
  if (verdict.kind !== "admitted") return { kind: "refused", reason: verdict, results };
  return {
    kind: "admitted",
    reservation: new Reservation(results.filter(isCharged), leases, scope),
    results,
  };
}

/** The record goes first, so that a replay spends no quota anywhere. */
function partitionsOf<C extends RoutedCheck>({ store, checks, claim }: Order<C>): Partition<C>[] {
  const own = checks.filter((check) => !check.counters);
  const partitions: Partition<C>[] =
    claim || own.length > 0 ? [{ counters: store as Counters, checks: own, claim }] : [];
  for (const check of checks)
    if (check.counters) partitions.push({ counters: check.counters, checks: [check] });
  return partitions;
}

/** Makes one partition's call, and applies `onStoreError` if that fails. */
async function ask<C extends RoutedCheck>(
  { counters, checks, claim }: Partition<C>,
  { onStoreError, peek = false }: Order<C>,
  scope: CallScope,
): Promise<PartitionAnswer<C>> {
  const needsStore =
    !!claim || onStoreError === "throw" || (onStoreError === "deny" && checks.some((check) => !check.dryRun));
  const token = !peek && (claim || checks.some(isPermit)) ? crypto.randomUUID() : "";
  const ticket = { token, checks, claim, peek, refundIfLate: needsStore };
  const store = managed(counters);
  try {
    return toAnswer(counters, ticket, await store.admit(ticket, scope));
  } catch (error) {
    if (isMisuse(error)) throw error;
    if (onStoreError === "throw") throw toStoreError(error);
    reportFailure(scope, "admit", error);
    if (needsStore) return { verdict: { kind: "store-failed" }, results: [] };
    if (onStoreError !== "local") return unlimited();
    return toAnswer(store.fallback, ticket, await store.fallback.admit(ticket));
  }
}

function toAnswer<C extends Check>(
  counters: Counters,
  ticket: Ticket & { checks: readonly C[] },
  { verdict, decisions, at, chargedAt = at }: AdmitResult,
): PartitionAnswer<C> {
  const isTaken = verdict.kind === "admitted" && !ticket.peek;
  const checks: readonly C[] = ticket.checks;
  const results = checks.map((check, index) => {
    const decision = decisions[index] as Decision;
    const isCharged = isTaken && decision.allowed && check.cost > 0;
    return { check, counters, chargedAt, decision, decidedAt: at, isCharged };
  });
  const leases = isTaken && ticket.token ? { counters, ticket, attempt: verdict.attempt } : undefined;
  return { verdict, results, leases };
}

function unlimited<C extends Check>(): PartitionAnswer<C> {
  return { verdict: { kind: "admitted", attempt: 1 }, results: [] };
}

function isCharged(result: CheckResult<Check>): boolean {
  return result.isCharged;
}

function givenBack<C extends Check>(result: CheckResult<C>): CheckResult<C> {
  const { check, decision } = result;
  if (!result.isCharged) return result;
  return {
    ...result,
    decision: { ...decision, remaining: decision.remaining + check.cost },
    isCharged: false,
  };
}
