/**
 * Parts a 504 from the handler that is still running, although Hono gives both one context.
 *
 * Hono ignores a handler's response once the context is finalized, and fails the request if it is not
 * finalized when the last middleware returns. Left alone, a late result is therefore lost, and a late error
 * replaces the 504. So on the timeout path, and only there, the context gets accessors:
 *
 * 1. While the 504 is on its way out, `res`, `header` and `finalized` belong to a second context, which outer
 *    middleware works on. A response that the handler returns during this time is lost. `status` and the
 *    makers of responses go there too, but only in the deadline's own task: later, either side may be calling.
 * 2. Once it has left, the context is the handler's again, as the handler left it.
 *
 * Hono announces no such moment. Its last act is to read `finalized` and then `res` with nothing between,
 * after every outer middleware has returned. Each return shows as a look-up of `then`, because `compose`
 * resolves a promise with the context. The tests hold Hono 4 and 5 to this.
 */
import type { Context } from "hono";
import type { Answer } from "../../guard/visit.ts";
import type { HeaderList } from "../../http/headers.ts";

const MAKERS = ["status", "newResponse", "body", "text", "json", "html", "redirect"] as const;

/**
 * `position` is the timeout's place among the matched routes. `beforeHandler` may throw, to keep any further
 * middleware or handler from starting. The returned function gives the late response, once all inside has ended.
 */
export function splitContext(
  c: Context,
  position: number,
  inherited: HeaderList,
  beforeHandler: () => void,
): () => Answer {
  const prototype = Object.getPrototypeOf(c);
  const innerHeader = c.header;
  const outer: Context = new prototype.constructor(c.req.raw);
  // A `cors()` mounted inside has had its say too, and without it a browser would not see the 504.
  for (const [name, value] of c.newResponse(null, 200).headers) {
    const isOuter = inherited.some(([outerName]) => outerName === name);
    if (/^access-control-allow-/.test(name) && !isOuter) outer.res.headers.set(name, value);
  }

  let isInnerFinalized = c.finalized;
  let isDelivered = isInnerFinalized;
  /** The blank response that Hono makes for whoever reads `res` too soon. It is no result. */
  let placeholder: Response | undefined;
  let hasLeft = false;
  /** At least this many returns come before the end. Sub-apps and Hono 5 make more. */
  let returnsLeft = position + 1;
  let { routeIndex } = c.req;
  let justReadFinalized = false;
  let justMovedOn = false;
  let isDeadlineTask = true;
  /** A status was set that may be meant for the 504. No result is better than one with the wrong status. */
  let isSpoilt = false;

  setTimeout(() => {
    isDeadlineTask = false;
  });
  for (const name of MAKERS) {
    const inner = c[name];
    const make = (...args: unknown[]): unknown => {
      if (!hasLeft && isDeadlineTask) return Reflect.apply(outer[name], outer, args);
      isSpoilt ||= !hasLeft && name === "status";
      return Reflect.apply(inner, c, args);
    };
    Object.defineProperty(c, name, { value: make });
  }

  function followsFinalized(): boolean {
    const follows = justReadFinalized;
    justReadFinalized = false;
    return follows;
  }

  Object.defineProperties(c, {
    header: {
      value(...args: Parameters<Context["header"]>) {
        (hasLeft ? innerHeader : outer.header)(...args);
        followsFinalized();
      },
    },
    // biome-ignore lint/suspicious/noThenProperty: it only observes; its value stays undefined
    then: {
      get() {
        returnsLeft--;
        // Nothing inside returns before it has a response, so outer middleware only looked like Hono's last act.
        hasLeft &&= isInnerFinalized;
        followsFinalized();
      },
    },
    finalized: {
      get() {
        justReadFinalized = true;
        queueMicrotask(followsFinalized);
        return !hasLeft || isInnerFinalized;
      },
      set(value: boolean) {
        isInnerFinalized = value;
      },
    },
    res: {
      get() {
        const follows = followsFinalized();
        if (!hasLeft) {
          hasLeft = follows && returnsLeft <= 0;
          return outer.res;
        }
        const response = Reflect.get(prototype, "res", c);
        if (!isDelivered) placeholder = response;
        return response;
      },
      set(response: Response) {
        // Only `compose` sets `res` straight after reading `finalized`: to a handler's response, or an error's.
        const isFromCompose = followsFinalized();
        if (hasLeft) {
          isDelivered ||= isFromCompose ? response !== placeholder : !placeholder;
          Reflect.set(prototype, "res", response, c);
        } else if (!isFromCompose) {
          outer.res = response;
        }
      },
    },
  });

  // Hono moves `routeIndex` on just before each handler. Hono 5 also moves it back as each middleware resumes,
  // which on the 504's way out would cost the handler its `param()`. `every` moves it on and at once back.
  Object.defineProperty(c.req, "routeIndex", {
    get: () => routeIndex,
    set(index: number) {
      const movesOn = index > routeIndex;
      if (movesOn) beforeHandler();
      if (movesOn || justMovedOn || hasLeft) routeIndex = index;
      justMovedOn = movesOn;
      queueMicrotask(() => {
        justMovedOn = false;
      });
    },
  });

  return () => (hasLeft && isDelivered && !isSpoilt ? Reflect.get(prototype, "res", c) : undefined);
}
