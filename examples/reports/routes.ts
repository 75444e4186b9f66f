import { accepted } from "edgeward/hono";
import { Hono } from "hono";
import type { AppEnv } from "../payments/env.ts";
import { problem } from "../payments/problem.ts";
import type { ReportQueue } from "./queue.ts";

export function reportRoutes(reports: ReportQueue): Hono<AppEnv> {
  const routes = new Hono<AppEnv>();

  routes.post("/", async (c) => {
    const month = (await c.req.json<{ month?: unknown } | null>().catch(() => undefined))?.month;
    if (typeof month !== "string" || !/^\d{4}-(0[1-9]|1[0-2])$/.test(month))
      return problem(c, 400, "invalid-report", 'The body must be JSON with a month, such as "2026-11".');
    // After a 503 the job may have been stored. With this id, the retry finds it and makes no other.
    const id = c.var.guard.idempotency?.downstreamKey("report");
    return accepted(c, reports.enqueue({ month }, { id, user: c.var.userId }));
  });

  return routes;
}
