/** The playground's page, and the routes that only it needs. Its payments go to the real API. */
import type { Store } from "edgeward";
import { sleep } from "edgeward/async";
import { guard } from "edgeward/hono";
import { type Context, Hono } from "hono";
import { authenticate } from "../payments/authenticate.ts";
import type { AppEnv } from "../payments/env.ts";
import { PAGE } from "./generated.ts";

const CITIES = [
  "Lagos",
  "Lima",
  "Lisbon",
  "Liverpool",
  "London",
  "Lyon",
  "Madrid",
  "Manila",
  "Oslo",
  "Osaka",
  "Paris",
  "Porto",
];

export function playgroundRoutes(store: Store | ((c: Context<AppEnv>) => Store)): Hono<AppEnv> {
  const routes = new Hono<AppEnv>();
  routes.get("/", (c) => c.html(PAGE));

  // A window that is short enough to watch.
  const rateLimit = { name: "quotes", limit: 4, window: "2s" };
  const limited = guard<AppEnv>({ store, user: (c) => c.var.userId, rateLimit });
  routes.get("/playground/quote", authenticate, limited, (c) => c.json({ EUR: 1, USD: 1.1 }));

  routes.get("/playground/search", async (c) => {
    const query = (c.req.query("q") ?? "").toLowerCase();
    // Shorter queries take longer, so that answers would arrive out of order.
    await sleep(Math.max(200, 1000 - query.length * 250));
    return c.json({ cities: CITIES.filter((city) => city.toLowerCase().startsWith(query)) });
  });
  return routes;
}
