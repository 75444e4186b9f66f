import { worker } from "edgeward/cloudflare";
import { redisStore } from "edgeward/redis";
import { createApp } from "./payments/app.ts";

// A Worker's secrets come with its requests, so the store is made when the first one arrives.
export default worker(
  createApp(({ env }) =>
    redisStore({ url: env.UPSTASH_REDIS_REST_URL, token: env.UPSTASH_REDIS_REST_TOKEN }),
  ),
);
