import { MIN_LEASE_MS } from "../core/lease.ts";
import type { Counters } from "../stores/store.ts";
import { type Duration, MAX_STORED_MS, toMs } from "../support/duration.ts";
import {
  checkNames,
  flag,
  invalid,
  matching,
  oneOf,
  optionalFunction,
  toList,
  wholeNumber,
} from "../support/options.ts";
import type { AlgorithmName } from "./algorithms/algorithm.ts";

export type Scope = "user" | "ip" | "global";

interface PolicyBase {
  /** Shown in headers and events, and part of the counter's key. The default is made from the numbers. */
  name?: string | undefined;
  /** Default `"user"`, which counts by client address for a caller with no user. */
  scope?: Scope | undefined;
  /** Counts and reports, but refuses nothing and sets no headers. Default false. */
  dryRun?: boolean | undefined;
}

export interface WindowPolicy<Context = unknown> extends PolicyBase {
  limit: number;
  window: Duration;
  /** Default `"sliding"`. */
  algorithm?: "sliding" | "bucket" | "fixed" | undefined;
  /** What a `"bucket"` holds. Default `limit`. */
  burst?: number | undefined;
  /** A whole number, 0 or more. Default 1. */
  cost?: number | ((context: Context) => number | Promise<number>) | undefined;
  /** Charges, and may refuse, replays and conflicts too. Default false. */
  countReplays?: boolean | undefined;
  /** Counts only the responses that this accepts. Each request is charged first, and the others are refunded. */
  countIf?: ((response: Response, context: Context) => boolean | Promise<boolean>) | undefined;
  /** Where the count is kept, if not in the guard's store. `upstashLimit` sets it. */
  counters?: Counters | undefined;
}

export interface ConcurrencyPolicy extends PolicyBase {
  /** The most requests in flight at once. */
  concurrency: number;
  /** How soon a crashed request's place is freed. Renewed while it runs. Default 10 s. */
  lease?: Duration | undefined;
}

export type Policy<Context = unknown> = WindowPolicy<Context> | ConcurrencyPolicy;

type Policies<Context> = Policy<Context> | readonly Policy<Context>[];
type Choice<Context> = Policies<Context> | false | null | undefined;

/** A policy, a list of them, or a function that chooses for each request and may choose nothing. */
export type RateLimitOption<Context> =
  Policies<Context> | ((context: Context) => Choice<Context> | Promise<Choice<Context>>);

/** A policy that has been checked and given its defaults. */
export interface Limit<Context = unknown> extends Pick<WindowPolicy<Context>, "countIf" | "counters"> {
  name: string;
  scope: Scope;
  algorithm: AlgorithmName;
  limit: number;
  /** The window or, for `concurrency`, the lease. */
  windowMs: number;
  burst: number;
  cost: NonNullable<WindowPolicy<Context>["cost"]>;
  dryRun: boolean;
  countReplays: boolean;
}

const MAX_POLICIES = 16;
const SHARED = ["name", "scope", "dryRun"];

export function checkCost(cost: unknown): number {
  return wholeNumber("cost", cost, 0);
}

type Numbers<Context> = Omit<Limit<Context>, "scope" | "dryRun">;

function concurrencyNumbers<Context>(policy: ConcurrencyPolicy): Numbers<Context> {
  checkNames("a concurrency policy", policy, ["concurrency", "lease", ...SHARED]);
  const limit = wholeNumber("concurrency", policy.concurrency, 1, 100_000);
  const windowMs = toMs("lease", policy.lease ?? 10_000, MIN_LEASE_MS);
  return {
    name: `${limit}-at-once`,
    algorithm: "concurrency",
    limit,
    windowMs,
    burst: limit,
    cost: 1,
    countReplays: false,
  };
}

function windowNumbers<Context>(policy: WindowPolicy<Context>): Numbers<Context> {
  checkNames("a rateLimit policy", policy, [
    "limit",
    "window",
    "algorithm",
    "burst",
    "cost",
    "countReplays",
    "countIf",
    "counters",
    ...SHARED,
  ]);
  const algorithm = oneOf("algorithm", policy.algorithm, ["sliding", "bucket", "fixed"]);
  const limit = wholeNumber("limit", policy.limit);
  const windowMs = toMs("window", policy.window, 1, MAX_STORED_MS);
  if (algorithm !== "bucket" && policy.burst !== undefined)
    invalid("burst", 'used with algorithm "bucket"', policy.burst);
  // An empty bucket has to refill within a time that can be stored.
  const maxBurst = Math.min(1e12, Math.floor(MAX_STORED_MS / windowMs) * limit);
  const burst = wholeNumber("burst", policy.burst ?? limit, 1, maxBurst);
  return {
    name: `${limit}-in-${windowMs / 1000}s${algorithm === "sliding" ? "" : `-${algorithm}`}${burst === limit ? "" : `-${burst}`}`,
    algorithm,
    limit,
    windowMs,
    burst,
    cost: typeof policy.cost === "function" ? policy.cost : checkCost(policy.cost ?? 1),
    countReplays: flag("countReplays", policy.countReplays),
    countIf: optionalFunction("countIf", policy.countIf),
    counters: policy.counters,
  };
}

export function toLimit<Context>(policy: Policy<Context>): Limit<Context> {
  const numbers =
    "concurrency" in Object(policy)
      ? concurrencyNumbers<Context>(policy as ConcurrencyPolicy)
      : windowNumbers(policy as WindowPolicy<Context>);
  const scope = oneOf("scope", policy.scope, ["user", "ip", "global"]);
  const dryRun = flag("dryRun", policy.dryRun);
  // A trial, or a count of failures, must not spend the quota of a plain policy with the same numbers.
  const traits = `${scope === "user" ? "" : `-${scope}`}${numbers.countIf ? "-selective" : ""}${dryRun ? "-dry" : ""}`;
  const name = matching(
    "name",
    policy.name ?? numbers.name + traits,
    /^[ -~]{1,100}$/,
    "1 to 100 printable ASCII characters",
  );
  return { ...numbers, name, scope, dryRun };
}

export function toLimits<Context>(policies: Policies<Context>): Limit<Context>[] {
  const list = toList(policies);
  return list.length <= MAX_POLICIES
    ? list.map(toLimit)
    : invalid("rateLimit", `at most ${MAX_POLICIES} policies`, list);
}
