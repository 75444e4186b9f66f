/**
 * What users assemble today: hono/timeout, @upstash/ratelimit and @node-idempotency/core. The glue does no more
 * than it has to, and the libraries keep their fast defaults: automatic pipelining and the cache of refusals.
 */
import { Idempotency, IdempotencyError, IdempotencyErrorCodes } from "@node-idempotency/core";
import { Ratelimit } from "@upstash/ratelimit";
import { Redis } from "@upstash/redis";
import { timeout } from "hono/timeout";
import { createApi, user } from "./routes.ts";

function limiting(ratelimit, stats) {
  return async (c, next) => {
    const { success, limit, remaining, reset, reason } = await ratelimit.limit(user(c));
    if (reason === "timeout") stats.outages++;
    const seconds = `${Math.max(1, Math.ceil((reset - Date.now()) / 1000))}`;
    c.header("RateLimit-Policy", `"api";q=${limit};w=3600`);
    c.header("RateLimit", `"api";r=${remaining};t=${seconds}`);
    if (!success) return c.json({ error: "Too many requests" }, 429, { "Retry-After": seconds });
    await next();
  };
}

function deduplicating(idempotency) {
  return async (c, next) => {
    const key = c.req.header("idempotency-key");
    if (!key || c.req.method !== "POST") return next();
    const headers = { "idempotency-key": `${user(c)}:${key}` };
    const request = { method: c.req.method, path: c.req.path, headers, body: await c.req.json() };
    try {
      const stored = await idempotency.onRequest(request);
      if (stored)
        return c.body(stored.body, stored.additional.status, {
          "Content-Type": stored.additional.type,
          "Idempotent-Replayed": "true",
        });
    } catch (error) {
      if (!(error instanceof IdempotencyError)) throw error;
      return c.json(
        { error: error.message },
        error.code === IdempotencyErrorCodes.REQUEST_IN_PROGRESS ? 409 : 422,
      );
    }
    await next();
    const { status, headers: sent } = c.res;
    const body = await c.res.text();
    await idempotency.onResponse(request, { body, additional: { status, type: sent.get("content-type") } });
    c.res = undefined;
    c.res = new Response(body, { status, headers: sent });
  };
}

export default ({ url, token, prefix }) => {
  const redis = new Redis({ url, token, automaticDeserialization: false, enableTelemetry: false });
  const storage = {
    setIfNotExists: async (key, value, { ttl }) =>
      (await redis.set(key, value, { nx: true, px: ttl })) === "OK",
    set: (key, value, { ttl }) => redis.set(key, value, { px: ttl }),
    get: (key) => redis.get(key),
  };
  const idempotency = new Idempotency(storage, { cacheKeyPrefix: prefix });
  const stats = { outages: 0 };
  return createApi((limit) => {
    const ratelimit = new Ratelimit({
      redis,
      prefix: `${prefix}:${limit}`,
      limiter: Ratelimit.slidingWindow(limit, "1 h"),
    });
    return [timeout(5000), limiting(ratelimit, stats), deduplicating(idempotency)];
  }, stats);
};
