import type { Context, Next } from "hono";
import { type CommonSettings, Passage } from "../../guard/passage.ts";
import { type Answer, type GuardState, markClaimed, Visit, visitFor } from "../../guard/visit.ts";
import { watchForSuccess } from "./dropped.ts";
import { splitContext } from "./split.ts";

declare module "hono" {
  interface ContextVariableMap {
    guard: GuardState;
  }
}

/** For each context whose deadline has passed, what gives its late response. */
const lateResponses = new WeakMap<Context, () => Answer>();

const successes = new WeakMap<Context, () => Answer>();

function visitOf(c: Context): Visit {
  const known = c.get("guard");
  if (known instanceof Visit) return known;
  const visit = visitFor(c.req.raw);
  c.set("guard", visit);
  return visit;
}

export class HonoPassage extends Passage<Context> {
  readonly #next: Next;
  readonly #position: number;
  /** What the context held when the handler returned. */
  #current: Answer;

  constructor(settings: CommonSettings<Context>, c: Context, next: Next) {
    super(settings, visitOf(c), c);
    this.#next = next;
    this.#position = c.req.routeIndex;
    // Reading `c.res` would show the same headers, but make Hono copy every response after it.
    this.inherited = [...c.newResponse(null, 200).headers];
  }

  async runHandler(): Promise<Answer> {
    const c = this.context;
    markClaimed(c.req.raw, this.visit);
    await this.#next();
    const late = this.visit.overrun && lateResponses.get(c);
    if (late && this.#isInside(0)) return late();
    const success = this.visit.turnedAwayBy && this.visit.idempotency && successes.get(c)?.();
    if (success && c.res.status === this.visit.turnedAwayBy?.refusalStatus) {
      c.res = undefined;
      c.res = success;
    }
    this.#current = late || c.finalized ? c.res : undefined;
    return this.#current;
  }

  caughtError(): unknown {
    return this.context.error;
  }

  detach(): void {
    const { context, visit } = this;
    const beforeHandler = (): void => {
      if (!visit.idempotency) throw visit.signal.reason;
    };
    lateResponses.set(context, splitContext(context, this.#position, this.inherited, beforeHandler));
  }

  waitUntil(work: Promise<unknown>): void {
    try {
      this.context.executionCtx.waitUntil(work);
    } catch {
      // Hono throws where there is no execution context. Such runtimes let work run on by themselves.
    }
  }

  protected override leave(response: Answer): void {
    super.leave(response);
    const c = this.context;
    const isSplit = this.visit.overrun && lateResponses.has(c);
    if (!response || response === this.#current || (isSplit && this.#isInside(1))) return;
    // Hono copies the old response's headers over the new. Only a 504 needs that: see `splitContext`.
    if (!isSplit) c.res = undefined;
    c.res = response;
    if (!isSplit && this.visit.turnedAwayBy === this && this.visit.idempotency)
      successes.set(c, watchForSuccess(c));
  }

  /** Whether this middleware lies at least `by` levels inside the one whose deadline passed. */
  #isInside(by: number): boolean {
    return this.depth >= (this.visit.overrun?.by.depth ?? Infinity) + by;
  }
}
