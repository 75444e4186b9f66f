/** A guarded API under `edgeward/node`. It answers with its `downstreamKey` and the request's own bytes. */
import { guard } from "edgeward/hono";
import { serve } from "edgeward/node";
import { redisStore } from "edgeward/redis";
import { Hono } from "hono";

const app = new Hono()
  .use(
    guard({
      store: redisStore(JSON.parse(process.argv[2])),
      user: (c) => c.req.header("x-user"),
      rateLimit: { limit: 100, window: "1d" },
      idempotency: true,
    }),
  )
  .post("*", async (c) => {
    const echo = (await c.req.arrayBuffer()).slice(0, 20_000);
    return c.body(echo, 201, { "x-charge": c.var.guard.idempotency.downstreamKey("charge") });
  });

console.log(`listening on ${(await serve(app, { hostname: "127.0.0.1", port: 0 })).url}`);
