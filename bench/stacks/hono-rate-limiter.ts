import { Redis } from "@upstash/redis";
import { RedisStore, rateLimiter } from "hono-rate-limiter";
import { createApi, user } from "./routes.ts";

export default ({ url, token, prefix }) => {
  const client = new Redis({ url, token, enableTelemetry: false });
  return createApi((limit) => [
    rateLimiter({
      limit,
      windowMs: 3_600_000,
      keyGenerator: user,
      store: new RedisStore({ client, prefix: `${prefix}:${limit}:` }),
    }),
  ]);
};
