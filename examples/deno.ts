import { env } from "node:process";
import { serve } from "edgeward/deno";
import { redisJobStore } from "edgeward/jobs";
import { redisStore } from "edgeward/redis";
import { createApp } from "./payments/app.ts";
import { warmUp } from "./payments/warm-up.ts";
import { reportQueue } from "./reports/queue.ts";

const redis = { url: env.UPSTASH_REDIS_REST_URL, token: env.UPSTASH_REDIS_REST_TOKEN };
const store = redisStore(redis);
const reports = reportQueue(redisJobStore(redis), () => store);
await warmUp(store);
const { url } = await serve(createApp(store, reports), {
  port: Number(env.PORT || 3000),
  hostname: env.HOST,
  queues: [reports],
});
console.log(`Ready on ${url}`);
