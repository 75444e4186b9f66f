import type { MiddlewareHandler } from "hono";
import { retryAfterField, withFields } from "../../http/headers.ts";
import { type Duration, toMs } from "../../support/duration.ts";
import { checkNames, isObject, requiredFunction, toList, wholeNumber } from "../../support/options.ts";

export interface RetryAfterOptions {
  /** The shortest wait. Default 1 s. */
  after?: Duration | undefined;
  /** Up to this much is added at random, so that clients do not all come back together. Default 4 s. */
  jitter?: Duration | undefined;
  /** Default 429 and 503. */
  statuses?: readonly number[] | undefined;
  /** Default `Math.random`. */
  random?: (() => number) | undefined;
}

/** Adds a jittered Retry-After to a handler's own 429 or 503 that has none. */
export function retryAfter(option: Duration | RetryAfterOptions = {}): MiddlewareHandler {
  const options = isObject(option) ? option : { after: option };
  checkNames("retryAfter", options, ["after", "jitter", "statuses", "random"]);
  const afterMs = toMs("after", options.after ?? 1000);
  const jitterMs = toMs("jitter", options.jitter ?? 4000, 0);
  const statuses = toList(options.statuses ?? [429, 503]).map((status) =>
    wholeNumber("each of statuses", status, 300, 599),
  );
  const random = requiredFunction("random", options.random ?? Math.random);

  return async function retryAfter(c, next) {
    const hasOrigin = c.req.raw.headers.has("origin");
    await next();
    const { res } = c;
    if (!statuses.includes(res.status) || res.headers.has("retry-after")) return;
    // Our own 429 has none only when no wait would help.
    if (c.get("guard")?.rateLimit.some(({ retryAfterMs, dryRun }) => retryAfterMs === Infinity && !dryRun))
      return;
    const response = withFields(res, [retryAfterField(afterMs + random() * jitterMs)], hasOrigin);
    if (response === res) return;
    c.res = undefined;
    c.res = response;
  };
}
