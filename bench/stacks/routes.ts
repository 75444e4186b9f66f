/** The API that every stack serves. A stack adds only its middleware. */
import { Hono } from "hono";

export const ROOMY = 1_000_000_000;
export const user = (c) => c.req.header("x-user");

/** `protect(limit)` gives the middleware for a limit of that many requests an hour. */
export function createApi(protect, stats = { outages: 0 }) {
  const app = new Hono();
  let payments = 0;
  app.get("/stats", (c) => {
    if (c.req.query("gc")) globalThis.gc();
    const { user = Number.NaN, system = 0 } = globalThis.process?.cpuUsage() ?? {};
    return c.json({
      ...stats,
      payments,
      cpuUs: user + system,
      heapBytes: globalThis.process?.memoryUsage().heapUsed,
    });
  });
  for (const middleware of protect(ROOMY)) app.use("/api/*", middleware);
  for (const middleware of protect(1)) app.use("/scarce", middleware);
  app.get("/api/balance", (c) => c.json({ user: user(c), balance: 4200 }));
  app.get("/scarce", (c) => c.json({ user: user(c) }));
  app.post("/api/payments", async (c) => {
    const { amount, currency } = await c.req.json();
    return c.json({ id: `pay_${++payments}`, amount, currency, status: "succeeded" }, 201);
  });
  return app;
}
