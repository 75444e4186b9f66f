/** Buyers who retry one keyed order each, and a reader who is over the limit, through two instances of the guard. */
import { createLimiter } from "edgeward";
import { guard } from "edgeward/hono";
import { redisStore } from "edgeward/redis";
import { Hono } from "hono";
import { newProcess } from "../world.ts";
import { BUSY_MS, chooseCondition, LEASE_MS } from "./conditions.ts";
import { CREDENTIALS, createNetwork } from "./network.ts";
import { createOrderAudit } from "./orders-audit.ts";

const POLICY = { name: "daily", limit: 3, window: "1d" };
const BUYERS = 6;
const READS = 14;
/** By now every retry in the background has had time to succeed. */
const SETTLED_MS = BUSY_MS + 45_000;

export async function simulateOrders(world, tally) {
  const condition = chooseCondition(world);
  const network = await createNetwork(world, condition, tally);
  const audit = createOrderAudit(world, condition, POLICY);
  const buyers = Array.from({ length: BUYERS }, (_, index) => `buyer-${index}`);
  const fleet = [boot(), boot()];

  function boot() {
    const process = newProcess(world.between(-30_000, 30_000));
    const protect = guard({
      store: redisStore(CREDENTIALS),
      user: (c) => c.req.header("x-user"),
      rateLimit: POLICY,
      idempotency: { lease: LEASE_MS },
      onEvent: (event, c) => audit.noted(event, c?.env),
    });
    process.app = new Hono()
      .use(protect)
      .get("/", (c) => c.json({}))
      .post("/", async (c) => {
        audit.started(c.env);
        await world.sleep(world.pick(5, 300, 1500, 1500));
        audit.ended(c.env);
        return c.json({ padding: "x".repeat(condition.responseBytes) }, 201);
      });
    return process;
  }

  /** The app gets the request's description as its `env`, so that the audit can tell whose an event is. */
  function send(process, user, method) {
    const headers = { "x-user": user, ...(method === "POST" && { "idempotency-key": "order" }) };
    return new Promise((resolve) => {
      world.schedule(process, 1, async () => {
        const request = { process, user, method, arrivedAt: world.now };
        const response = await process.app.request("/", { method, headers }, request);
        const answer = { status: response.status, code: (await response.json()).code };
        audit.answered(request, answer);
        tally(`answers: ${answer.code ?? answer.status}`);
        world.schedule(world.outside, 1, () => resolve(answer));
      });
    });
  }

  /** Buyers come in crowds. Each keeps to one instance, and asks again even after a success. */
  async function buy(user, startMs) {
    const process = world.pick(...fleet);
    await world.sleep(startMs + world.pick(0, 0, 0, 200));
    for (let successes = 0; successes < 2 && world.now < BUSY_MS + 5000; ) {
      const { status } = await send(process, user, "POST");
      if (status === 201 || status === 410) successes++;
      await world.sleep(world.pick(300, 1000, 2000));
    }
  }

  async function read() {
    for (let count = 0; count < READS; count++) {
      await send(world.pick(...fleet), "reader", "GET");
      await world.sleep(world.pick(0, 100, 3000));
    }
  }

  async function lookBack() {
    audit.uploaded(network.bytesUploaded);
    const limiter = createLimiter({ store: redisStore({ ...CREDENTIALS, timeout: "1m" }), policy: POLICY });
    for (const user of buyers) {
      audit.charged(user, POLICY.limit - (await limiter.peek(user)).remaining);
      audit.answeredAtLast(user, await send(world.pick(...fleet), user, "POST"));
    }
  }

  return {
    fetch: network.fetch,
    start() {
      // The first crowd's handlers are running as a fault begins, and the second crowd arrives during it.
      const { from, until } = condition.spell ?? { from: 1000, until: world.pick(1000, BUSY_MS) };
      const crowds = [from - world.between(0, 1000), world.between(from, until)];
      for (const user of buyers) buy(user, world.pick(...crowds));
      read();
      world.schedule(world.outside, SETTLED_MS, lookBack);
    },
    finish: () => audit.finish(buyers),
  };
}
