/**
 * Parts a 504 from the handler that is still running, although Hono gives both one context.
 *
 * Hono ignores a handler's response once the context is finalized, and fails the request if it is not finalized when
 * the last middleware returns. Left alone, a late result is therefore lost, and a late error replaces the 504. So on
 * the timeout path, and only there, the context gets accessors that serve first the 504 and then the handler.
 *
 * Hono does not announce that a response has left. Its last act is to read `finalized` and then `res` with nothing
 * between, after every outer middleware has returned. Each return shows as a look-up of `then`, because `compose`
 * resolves a promise with the context.
 *
 * None of that is public, so this file fails safe: whenever it is unsure, the late response counts as lost, and a retry
 * gets a 410 and never a second run. test/guard/timeouts.test.ts notices if Hono changes.
 */
import type { Context } from "hono";
import type { HandlerOutcome } from "../../guard/outcome.ts";
import type { HeaderList } from "../../http/headers.ts";
import { ignore } from "../../support/errors.ts";

export interface Split {
  /** Call once all inside has ended. */
  lateOutcome(): HandlerOutcome;
  /** Does nothing until the context has been handed back. */
  replaceLateResponse(response: Response): void;
  /** Call when middleware inside ends without having run its handler, which it does with no response. */
  noteRefusal(): void;
}

export interface SplitOptions {
  /** The timeout's place among the matched routes. */
  routeIndex: number;
  /** The headers that middleware inside the timeout has set so far. */
  innerHeaders: HeaderList;
  /** May throw, to keep any further middleware or handler from starting. */
  beforeHandler(): void;
}

/**
 *     expiring --> leaving --> handed-back
 *
 * - `expiring`: the task in which the deadline passed. Every caller is on the 504's way out, and works on a second
 *   context.
 * - `leaving`: slow outer middleware still holds the 504. `res`, `header` and `finalized` are still the second
 *   context's, but either side may be calling the rest. A response that the handler returns now is lost.
 * - `handed-back`: the 504 has left, and the context is the handler's again, as the handler left it.
 */
type Stage = "expiring" | "leaving" | "handed-back";

/**
 * - `refused`: middleware inside has refused. A handler that called it may still deliver.
 * - `tainted`: a status was set that may have been meant for the 504. No result is better than one with a wrong status.
 */
type LateResult = "pending" | "refused" | "delivered" | "tainted";

/** Whether a response may have been dropped. That is `unknown` until a return has shown that one would be noticed. */
type Drops = "unknown" | "none" | "possible";

/** The access just before this one, if it was in the same synchronous run and tells Hono from the user's code. */
type LastAccess = "read-finalized" | "advanced-route" | undefined;

export const RESPONSE_MAKERS = ["newResponse", "body", "text", "json", "html", "redirect"] as const;
const METHODS = ["status", ...RESPONSE_MAKERS] as const;

function lost(cause: string): HandlerOutcome {
  const warning = `edgeward: a response that came after its 504 was lost, so retries of its key get a 410. ${cause}`;
  return { kind: "lost", warning };
}

/** Without a split, the 504 finalizes the context, and Hono drops whatever comes later. */
const NO_SPLIT: Split = {
  lateOutcome: () => lost("This version of Hono has a context that edgeward does not know"),
  replaceLateResponse: ignore,
  noteRefusal: ignore,
};

export function splitContext(c: Context, options: SplitOptions): Split {
  try {
    return isKnownContext(c) ? new SplitContext(c, options) : NO_SPLIT;
  } catch {
    return NO_SPLIT;
  }
}

function isKnownContext(c: Context): boolean {
  const isField = (object: object, name: string): boolean => {
    const { writable, configurable } = Object.getOwnPropertyDescriptor(object, name) ?? {};
    return !!writable && !!configurable;
  };
  return (
    Object.isExtensible(c) &&
    !Object.hasOwn(c, "res") &&
    isField(c, "finalized") &&
    isField(c.req, "routeIndex") &&
    [...METHODS, "header" as const].every((name) => typeof c[name] === "function")
  );
}

class SplitContext implements Split {
  #stage: Stage = "expiring";
  #result: LateResult;
  #drops: Drops = "unknown";
  #lastAccess: LastAccess;

  readonly #c: Context;
  /** The second context, which holds the 504. */
  readonly #outer: Context;
  /** The handler's own value of `finalized`. */
  #finalized: boolean;
  /** The blank response that Hono makes for whoever reads `res` too soon. It is no result. */
  #placeholder: Response | undefined;
  /** At least this many returns come before Hono's last act. Sub-apps and Hono 5 make more. */
  #returnsLeft: number;
  /** Set until the deadline's task has ended. */
  #taskTimer: ReturnType<typeof setTimeout> | undefined;

  constructor(c: Context, { routeIndex, innerHeaders, beforeHandler }: SplitOptions) {
    this.#c = c;
    this.#outer = new (Object.getPrototypeOf(c).constructor)(c.req.raw);
    // A `cors()` mounted inside has had its say too, and without it a browser would not see the 504.
    for (const [name, value] of innerHeaders)
      if (name.startsWith("access-control-allow-")) this.#outer.res.headers.set(name, value);
    this.#finalized = c.finalized;
    this.#result = c.finalized ? "delivered" : "pending";
    this.#returnsLeft = routeIndex + 1;

    this.#splitMethods();
    this.#splitResponse();
    this.#splitRouteIndex(beforeHandler);
    this.#taskTimer = setTimeout(() => {
      this.#taskTimer = undefined;
      if (this.#stage === "expiring") this.#stage = "leaving";
    });
  }

  lateOutcome(): HandlerOutcome {
    if (this.#stage === "handed-back" && this.#result === "delivered")
      return { kind: "response", response: this.#getInnerResponse() };
    if (this.#isUndelivered() && this.#drops === "none") return { kind: "unanswered" };
    return lost(
      "Either outer middleware was still holding the 504, or this version of Hono ends a request in a new way",
    );
  }

  replaceLateResponse(response: Response): void {
    if (this.#stage !== "handed-back") return;
    this.#setInnerResponse(undefined, true);
    this.#setInnerResponse(response, true);
  }

  noteRefusal(): void {
    if (this.#result === "pending") this.#result = "refused";
    // Its caller has yet to return, so whatever was dropped until now was not a result.
    if (this.#drops === "possible") this.#drops = "none";
  }

  #splitMethods(): void {
    const c = this.#c;
    for (const name of METHODS) {
      const inner = c[name];
      const value = (...args: unknown[]): unknown => {
        if (this.#stage === "expiring") return Reflect.apply(this.#outer[name], this.#outer, args);
        if (this.#stage === "leaving" && name === "status") this.#result = "tainted";
        return Reflect.apply(inner, c, args);
      };
      Object.defineProperty(c, name, { value, configurable: true });
    }
    const innerHeader = c.header;
    const header = (...args: Parameters<Context["header"]>): void => {
      (this.#stage === "handed-back" ? innerHeader : this.#outer.header)(...args);
      this.#takeLastAccess();
    };
    Object.defineProperty(c, "header", { value: header });
  }

  #splitResponse(): void {
    Object.defineProperties(this.#c, {
      // biome-ignore lint/suspicious/noThenProperty: it only observes; its value stays undefined
      then: { get: () => this.#onReturn() },
      finalized: {
        get: () => {
          this.#noteAccess("read-finalized");
          return this.#stage !== "handed-back" || this.#finalized;
        },
        set: (value: boolean) => {
          this.#finalized = value;
        },
      },
      res: { get: () => this.#getResponse(), set: (response: Response) => this.#setResponse(response) },
    });
  }

  #onReturn(): void {
    this.#returnsLeft--;
    if (this.#drops === "unknown") this.#drops = "none";
    // `compose` reads `finalized` before it returns only if it has been given a response.
    if (this.#takeLastAccess() === "read-finalized" && this.#stage !== "handed-back")
      this.#drops = "possible";
    // Only a refusal returns before there is a response, so outer middleware only looked like Hono's last act.
    if (this.#stage === "handed-back" && !this.#finalized && this.#result !== "refused")
      this.#stage = this.#taskTimer ? "expiring" : "leaving";
  }

  #getResponse(): Response {
    const followsFinalized = this.#takeLastAccess() === "read-finalized";
    if (this.#stage === "handed-back") {
      const response = this.#getInnerResponse();
      if (this.#isUndelivered()) this.#placeholder = response;
      return response;
    }
    if (followsFinalized && this.#returnsLeft <= 0) this.#stage = "handed-back";
    return this.#outer.res;
  }

  #setResponse(response: Response): void {
    // Only `compose` sets `res` straight after reading `finalized`: to a handler's response, or an error's.
    const isFromCompose = this.#takeLastAccess() === "read-finalized";
    // Where nothing has answered, `every` takes the context that `next` resolves with for a response.
    if ((response as unknown) === this.#c) return;
    if (this.#stage === "handed-back") {
      // Once the blank response has been read, one that is assigned may be a copy of it, or may be the result.
      if (!isFromCompose && this.#placeholder) this.#drops = "possible";
      this.#setInnerResponse(response, isFromCompose ? response !== this.#placeholder : !this.#placeholder);
      return;
    }
    if (isFromCompose || this.#stage === "leaving") this.#drops = "possible";
    if (!isFromCompose) this.#outer.res = response;
  }

  #isUndelivered(): boolean {
    return this.#result === "pending" || this.#result === "refused";
  }

  #getInnerResponse(): Response {
    return Reflect.get(Object.getPrototypeOf(this.#c), "res", this.#c);
  }

  #setInnerResponse(response: Response | undefined, isResult: boolean): void {
    if (isResult && this.#isUndelivered()) this.#result = "delivered";
    Reflect.set(Object.getPrototypeOf(this.#c), "res", response, this.#c);
  }

  /**
   * Hono advances `routeIndex` just before each handler. Hono 5 also moves it back as each middleware resumes, which on
   * the 504's way out would cost the handler its `param()`. `every` advances it and at once moves it back.
   */
  #splitRouteIndex(beforeHandler: () => void): void {
    let { routeIndex } = this.#c.req;
    Object.defineProperty(this.#c.req, "routeIndex", {
      get: () => routeIndex,
      set: (index: number) => {
        const advances = index > routeIndex;
        const hasJustAdvanced = this.#takeLastAccess() === "advanced-route";
        if (advances) beforeHandler();
        if (advances || hasJustAdvanced || this.#stage === "handed-back") routeIndex = index;
        if (advances) this.#noteAccess("advanced-route");
      },
    });
  }

  #noteAccess(access: LastAccess): void {
    this.#lastAccess = access;
    queueMicrotask(() => this.#takeLastAccess());
  }

  #takeLastAccess(): LastAccess {
    const access = this.#lastAccess;
    this.#lastAccess = undefined;
    return access;
  }
}
