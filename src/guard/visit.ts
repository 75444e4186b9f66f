import type { IdempotencyState } from "../idempotency/claim.ts";
import type { PolicyDecision } from "../rate-limit/check.ts";
import { newBudget } from "../store/budget.ts";
import { Lifetime } from "../timeout/lifetime.ts";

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
  /** What each counter has been charged, since a request charges a counter once. */
  charged: Map<string, number> | undefined;
  hasKey = false;
  /** One of our middleware answered in place of the handler. */
  wasTurnedAway = false;
  /** The middleware whose deadline passed, and the work that goes on inside it. */
  overrun: { depth: number; work: Promise<Answer> } | undefined;
  readonly budget: { callsLeft: number } = newBudget();
  /** Read at the start, since Deno closes a request's headers once it is answered. */
  readonly hasOrigin: boolean;

  constructor(request: Request) {
    super(() => request.signal);
    this.hasOrigin = request.headers.has("origin");
  }
}

/**
 * Lets a guard find the claim of a `createGuard` around it. Only our own copies of requests are entered,
 * because a caller may send one `Request` object several times.
 */
export const claimedVisits: WeakMap<Request, Visit> = new WeakMap();
