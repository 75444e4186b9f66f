import { Hono } from "hono";
import type { AppEnv } from "./env.ts";
import { Ledger } from "./ledger.ts";
import { parseOrder, readFields } from "./order.ts";
import { charge } from "./pretend-provider.ts";
import { problem } from "./problem.ts";

/** Nothing here looks for duplicates: the guard in front runs a handler once for each key. */
export function paymentRoutes(): Hono<AppEnv> {
  const ledger = new Ledger();
  const routes = new Hono<AppEnv>();

  routes.post("/", async (c) => {
    const { signal, idempotency } = c.var.guard;
    if (!idempotency) throw new Error("Mount these routes behind a guard that requires a key");
    const order = parseOrder(await readFields(c.req));
    if ("error" in order) return problem(c, 400, "invalid-order", order.error);

    // With this key the provider, too, knows a repeat: one that comes after our record has expired, say.
    const result = await charge(order, { idempotencyKey: idempotency.downstreamKey("charge"), signal });
    if (result.status === "declined") return problem(c, 402, "card-declined", "The card was declined.");

    const { amount, currency } = order;
    const payment = { id: crypto.randomUUID(), amount, currency, chargeId: result.id };
    ledger.add(c.var.userId, payment);
    return c.json(payment, 201, { Location: `${c.req.path}/${payment.id}` });
  });

  routes.get("/", (c) => c.json({ payments: ledger.list(c.var.userId) }));

  routes.get("/:id", (c) => {
    const payment = ledger.list(c.var.userId).find(({ id }) => id === c.req.param("id"));
    return payment ? c.json(payment) : problem(c, 404, "payment-not-found", "You have no such payment.");
  });

  return routes;
}
