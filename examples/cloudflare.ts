import type { Store } from "edgeward";
import { worker } from "edgeward/cloudflare";
import { redisJobStore } from "edgeward/jobs";
import { type RedisOptions, redisStore } from "edgeward/redis";
import { createApp } from "./payments/app.ts";
import type { AppEnv } from "./payments/env.ts";
import { reportQueue } from "./reports/queue.ts";

// A Worker's secrets come with its requests, so the stores are made when the first one arrives.
function redisOf(env: AppEnv["Bindings"]): RedisOptions {
  return { url: env.UPSTASH_REDIS_REST_URL, token: env.UPSTASH_REDIS_REST_TOKEN };
}

let store: Store | undefined;
const storeOf = (env: AppEnv["Bindings"]): Store => (store ??= redisStore(redisOf(env)));
const reports = reportQueue((env) => redisJobStore(redisOf(env)), storeOf);
const app = createApp(({ env }) => storeOf(env), reports);

export default worker(app, { queues: [reports] });
