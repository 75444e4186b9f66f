import { Lifetime } from "../core/deadline.ts";
import type { IdempotencyState } from "../idempotency/claim.ts";
import type { PolicyCheck, PolicyDecision } from "../limits/check.ts";
import { newBudget } from "../stores/resilience/budget.ts";
import type { Counters } from "../stores/store.ts";

/** What a handler can read: `c.var.guard` in Hono, and the second argument under `createGuard`. */
export interface GuardState {
  /** Aborts when the work should stop. Pass it to `fetch` and to the database. */
  readonly signal: AbortSignal;
  /** The time until `signal` aborts, or `Infinity` if nothing limits it. */
  remainingMs(): number;
  /** Each policy's decision on this request. */
  readonly rateLimit: readonly PolicyDecision[];
  /** Present if the request has a key. */
  readonly idempotency?: IdempotencyState | undefined;
}

/** A response, or nothing if the framework lost it or the handler gave none. */
export type Answer = Response | undefined;

/** A middleware that stopped the request, as those around it see it. */
export interface Stop {
  readonly depth: number;
  readonly context: unknown;
  /** The status that it answered with. */
  readonly refusalStatus: number;
  caughtError(): unknown;
}

/** One request, as all of the middleware that it passes sees it. This is how parts mounted apart cooperate. */
export class Visit extends Lifetime implements GuardState {
  rateLimit: readonly PolicyDecision[] = [];
  idempotency: IdempotencyState | undefined;

  /** How many of our middleware it has entered. */
  depth = 0;
  /** The decisions that may be shown to the client. */
  advertised: readonly PolicyDecision[] = [];
  /** When they were made, by the store's clock. */
  decidedAt = 0;
  /** What has been charged so far, since a request charges a counter once. */
  readonly charged: { store: Counters; check: PolicyCheck<never>; decision: PolicyDecision }[] = [];
  hasKey = false;
  /** The middleware that answered in place of the handler. */
  turnedAwayBy: Stop | undefined;
  /** The middleware whose deadline passed, and the work that goes on inside it. */
  overrun: { by: Stop; work: Promise<Answer> } | undefined;
  readonly budget: { callsLeft: number } = newBudget();
  /** Read at the start, since Deno closes a request's headers once it is answered. */
  readonly hasOrigin: boolean;

  constructor(request: Request) {
    super(() => request.signal);
    this.hasOrigin = request.headers.has("origin");
  }
}

/** A property and not a WeakMap, whose entries would outlive every minor collection with all that they hold. */
const CLAIM = Symbol();

/**
 * Lets a guard that the handler calls find the claim around it. Only a request with a claim is marked, which
 * is a copy or a server's own, because a caller may send one `Request` object several times.
 */
export function markClaimed(request: Request, visit: Visit): void {
  if (visit.idempotency) (request as { [CLAIM]?: Visit })[CLAIM] = visit;
}

export function visitFor(request: Request): Visit {
  return (request as { [CLAIM]?: Visit })[CLAIM] ?? new Visit(request);
}
