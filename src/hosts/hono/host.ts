/**
 * The host for Hono. There a response is not returned but kept on the context, which the first one finalizes. Two
 * responses would be lost to that, and each has a file that keeps it: one that comes after a 504 (`split.ts`), and one
 * that a handler makes after a limit that it called has refused (`dropped.ts`).
 */
import type { Context, MiddlewareHandler, Next } from "hono";
import type { Host } from "../../guard/host.ts";
import type { HandlerOutcome } from "../../guard/outcome.ts";
import type { GuardState, SharedState } from "../../guard/shared-state.ts";
import type { HeaderList } from "../../http/headers.ts";
import type { Bytes } from "../../support/bytes.ts";
import { markIfClaimed, sharedStateOf } from "../shared-state.ts";
import { shortcutsOf } from "../shortcuts.ts";
import { watchForAnswer } from "./dropped.ts";
import { type Split, splitContext } from "./split.ts";

declare module "hono" {
  interface ContextVariableMap {
    guard: GuardState;
  }
}

/** What the hosts on one context have in common. Each `depth` counts the hosts that came before. */
interface ContextRecord {
  shared: SharedState;
  /** Hono's own, from before anything here wrapped it. */
  newResponse(body: null, status: 200): Response;
  hostCount: number;
  timedOut?: { depth: number; split: Split };
  refused?: { depth: number; status: number; laterAnswer(): Response | undefined } | undefined;
}

const RECORD = Symbol();

function recordOf(c: Context & { [RECORD]?: ContextRecord }): ContextRecord {
  if (!c[RECORD]) {
    c[RECORD] = { shared: sharedStateOf(c.req.raw), newResponse: c.newResponse, hostCount: 0 };
    c.set("guard", c[RECORD].shared.state);
  }
  return c[RECORD];
}

export class HonoHost implements Host<Context> {
  readonly context: Context;
  readonly shared: SharedState;
  readonly outerHeaders: HeaderList;
  readonly #next: Next;
  readonly #middleware: MiddlewareHandler;
  readonly #record: ContextRecord;
  readonly #depth: number;
  readonly #routeIndex: number;
  readonly #isInsideClaim: boolean;
  /** The response that the context is known to hold. */
  #current: Response | undefined;

  /** `middleware` is the function that Hono, or a handler, has called with `c` and `next`. */
  constructor(c: Context, next: Next, middleware: MiddlewareHandler) {
    this.context = c;
    this.#next = next;
    this.#middleware = middleware;
    this.#record = recordOf(c);
    this.#depth = this.#record.hostCount++;
    this.#routeIndex = c.req.routeIndex;
    this.shared = this.#record.shared;
    this.#isInsideClaim = this.shared.state.idempotency !== undefined;
    this.outerHeaders = this.#headersSoFar();
  }

  async run(): Promise<HandlerOutcome> {
    const c = this.context;
    markIfClaimed(c.req.raw, this.shared);
    try {
      await this.#next();
    } catch (error) {
      return { kind: "threw", error };
    }
    const { timedOut, refused } = this.#record;
    const split = timedOut && this.#depth >= timedOut.depth ? timedOut.split : undefined;
    // On a split context, reading `finalized` and then `res` would pass for Hono's last act.
    this.#current = split ? split.lateResponse() : timedOut || c.finalized ? c.res : undefined;

    const laterAnswer =
      refused && this.#depth < refused.depth && (split || !timedOut) && refused.laterAnswer();
    if (laterAnswer && this.#current?.status === refused.status) {
      this.#record.refused = undefined;
      this.#replaceResponse(laterAnswer, split);
    }
    const { error } = c;
    if (!this.#current) return { kind: "lost", error, warning: split?.warning };
    return { kind: "response", response: this.#current, error };
  }

  detach(): void {
    const { shared } = this;
    const split = splitContext(this.context, {
      routeIndex: this.#routeIndex,
      innerHeaders: this.#headersSoFar().filter(
        ([name]) => !this.outerHeaders.some(([outer]) => outer === name),
      ),
      beforeHandler() {
        if (!shared.state.idempotency) throw shared.deadline.signal.reason;
      },
    });
    this.#record.timedOut = { depth: this.#depth, split };
  }

  respond(response: Response, isRefusal: boolean): void | Promise<void> {
    const { timedOut } = this.#record;
    if (timedOut && this.#depth <= timedOut.depth) {
      // Hono copies the old response's headers over the new, which gives the 504 those that the split has kept.
      if (response !== this.#current) this.context.res = response;
      return;
    }
    const split = timedOut?.split;
    const mustReachClaim = isRefusal && this.#isInsideClaim;
    const deliver = (): void => {
      if (response !== this.#current) this.#replaceResponse(response, split);
      if (mustReachClaim && !this.#isMounted()) this.#watchForAnswer(response);
    };
    if (!split || !mustReachClaim) return deliver();
    // Until the 504 has left, the context cannot hold the refusal that frees the key.
    return new Promise<void>((resolve) => {
      split.whenHandedBack(resolve);
      this.shared.deadline.whenAborted(resolve);
    }).then(deliver);
  }

  waitUntil(work: Promise<unknown>): void {
    try {
      this.context.executionCtx.waitUntil(work);
    } catch {
      // Hono throws where there is no execution context. Such runtimes let work run on by themselves.
    }
  }

  knownBody(response: Response): string | Bytes | undefined {
    return shortcutsOf({ env: this.context.env })?.peekResponse(response);
  }

  /** Reading `c.res` would show the same headers, but make Hono copy every response after it. */
  #headersSoFar(): HeaderList {
    return [...this.#record.newResponse.call(this.context, null, 200).headers];
  }

  #replaceResponse(response: Response, split: Split | undefined): void {
    this.#current = response;
    if (split) {
      split.replaceLateResponse(response);
    } else {
      // Otherwise Hono would copy the old response's headers over the new.
      this.context.res = undefined;
      this.context.res = response;
    }
  }

  /** True if Hono called the middleware, so that no handler is waiting to go on after it. False if that is unknown. */
  #isMounted(): boolean {
    return this.context.req.matchedRoutes?.[this.#routeIndex]?.handler === this.#middleware;
  }

  #watchForAnswer(refusal: Response): void {
    const laterAnswer = watchForAnswer(this.context, refusal);
    this.#record.refused = { depth: this.#depth, status: refusal.status, laterAnswer };
  }
}
