/** A payments API that is safe to retry. It knows no platform: each entry point gives it a store. */
import type { Store } from "edgeward";
import { guard } from "edgeward/hono";
import { type Context, Hono } from "hono";
import { cors } from "hono/cors";
import { playgroundRoutes } from "../playground/routes.ts";
import { authenticate } from "./authenticate.ts";
import type { AppEnv } from "./env.ts";
import { paymentRoutes } from "./routes.ts";

export function createApp(store: Store | ((c: Context<AppEnv>) => Store)): Hono<AppEnv> {
  const app = new Hono<AppEnv>();
  app.use("/api/*", cors());
  // Before the guard, because a replay skips everything that is mounted after it.
  app.use("/api/*", authenticate);
  app.use(
    "/api/*",
    guard<AppEnv>({
      store,
      user: (c) => c.var.userId,
      timeout: "2s",
      rateLimit: { name: "api", limit: 10, window: "1m" },
      // Our 400 comes before any charge, so the caller may correct the request and use the key again.
      idempotency: { required: true, releaseOn: [400], maxRequestBytes: 16_384 },
      shouldRetryHeaders: true,
    }),
  );
  app.route("/api/payments", paymentRoutes());
  app.route("/", playgroundRoutes(store));
  return app;
}
