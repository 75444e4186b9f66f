/** The app of the load checks. Every option that they do not need has its default. */
import { guard } from "edgeward/hono";
import { serve } from "edgeward/node";
import { redisStore } from "edgeward/redis";
import { Hono } from "hono";

const { UPSTASH_REDIS_REST_URL: url, UPSTASH_REDIS_REST_TOKEN: token } = process.env;
const shared = { store: redisStore({ url, token }), user: (c) => c.req.header("x-user") };
/** Just under `maxResponseBytes`, so that it is stored. */
const LARGE_RESPONSE = "x".repeat(1000 * 1024);

const app = new Hono()
  .use("/api/*", guard({ ...shared, rateLimit: { limit: 1_000_000, window: "1h" }, idempotency: true }))
  .post("/api/export", (c) => c.text(LARGE_RESPONSE, 201))
  .post("/api/orders", (c) => c.json({ ok: true }, 201))
  .get("/api/orders", (c) => c.json([]))
  .get("/tickets", guard({ ...shared, rateLimit: { limit: 100, window: "1h", scope: "global" } }), (c) =>
    c.text("admitted"),
  );

console.log(`Ready on ${(await serve(app, { port: 0, hostname: "127.0.0.1" })).url}`);
