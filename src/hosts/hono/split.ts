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
import type { HeaderList } from "../../http/headers.ts";
import { ignore } from "../../support/errors.ts";
import { RESPONSE_MAKERS } from "./dropped.ts";

export interface Split {
  /** Call once all inside has ended. Returns `undefined` if the response was lost. */
  lateResponse(): Response | undefined;
  /** Does nothing until the context has been handed back. */
  replaceLateResponse(response: Response): void;
  whenHandedBack(listener: () => void): void;
  /** What to tell the user if the response is lost. */
  readonly warning: string;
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

/** `tainted`: a status was set that may have been meant for the 504. No result is better than one with a wrong status. */
type LateResult = "pending" | "delivered" | "tainted";

/** The access just before this one, if it was in the same synchronous run and tells Hono from the user's code. */
type LastAccess = "read-finalized" | "advanced-route" | undefined;

const METHODS = ["status", ...RESPONSE_MAKERS] as const;
const LOST = "edgeward: a response that came after its 504 was lost, so retries of its key get a 410.";

/** Without a split, the 504 finalizes the context, and Hono drops whatever comes later. */
const NO_SPLIT: Split = {
  lateResponse: () => undefined,
  replaceLateResponse: ignore,
  whenHandedBack: (listener) => listener(),
  warning: `${LOST} This version of Hono has a context that edgeward does not know`,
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
  readonly warning =
    `${LOST} Either outer middleware was still holding the 504, or this version of Hono ends a request in a new way`;
  #stage: Stage = "expiring";
  #result: LateResult;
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
  readonly #listeners: (() => void)[] = [];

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

  lateResponse(): Response | undefined {
    return this.#stage === "handed-back" && this.#result === "delivered"
      ? this.#getInnerResponse()
      : undefined;
  }

  replaceLateResponse(response: Response): void {
    if (this.#stage !== "handed-back") return;
    this.#setInnerResponse(undefined, true);
    this.#setInnerResponse(response, true);
  }

  whenHandedBack(listener: () => void): void {
    if (this.#stage === "handed-back") listener();
    else this.#listeners.push(listener);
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
    this.#takeLastAccess();
    // Nothing inside returns before it has a response, so outer middleware only looked like Hono's last act.
    if (this.#stage === "handed-back" && !this.#finalized)
      this.#stage = this.#taskTimer ? "expiring" : "leaving";
  }

  #getResponse(): Response {
    const followsFinalized = this.#takeLastAccess() === "read-finalized";
    if (this.#stage === "handed-back") {
      const response = this.#getInnerResponse();
      if (this.#result === "pending") this.#placeholder = response;
      return response;
    }
    if (followsFinalized && this.#returnsLeft <= 0) {
      this.#stage = "handed-back";
      // A task later, a false alarm has shown itself.
      if (this.#listeners.length > 0) setTimeout(() => this.#tellListeners());
    }
    return this.#outer.res;
  }

  #tellListeners(): void {
    if (this.#stage === "handed-back") for (const listener of this.#listeners.splice(0)) listener();
  }

  #setResponse(response: Response): void {
    // Only `compose` sets `res` straight after reading `finalized`: to a handler's response, or an error's.
    const isFromCompose = this.#takeLastAccess() === "read-finalized";
    if (this.#stage === "handed-back")
      this.#setInnerResponse(response, isFromCompose ? response !== this.#placeholder : !this.#placeholder);
    else if (!isFromCompose) this.#outer.res = response;
  }

  #getInnerResponse(): Response {
    return Reflect.get(Object.getPrototypeOf(this.#c), "res", this.#c);
  }

  #setInnerResponse(response: Response | undefined, isResult: boolean): void {
    if (isResult && this.#result === "pending") this.#result = "delivered";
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
