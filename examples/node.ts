import { env } from "node:process";
import { serve } from "edgeward/node";
import { redisStore } from "edgeward/redis";
import { createApp } from "./payments/app.ts";

const store = redisStore({ url: env.UPSTASH_REDIS_REST_URL, token: env.UPSTASH_REDIS_REST_TOKEN });
const { url } = await serve(createApp(store), { port: Number(env.PORT || 3000), hostname: env.HOST });
console.log(`Ready on ${url}`);
