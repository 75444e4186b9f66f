/** What happens to a late result if Hono's context is not as `split.ts` expects. */
import { memoryStore } from "edgeward";
import { Hono } from "hono";
import { expect, it } from "vitest";
import { guarded, outcome } from "../support/app.ts";
import { advance, gate, useFakeTime } from "../support/time.ts";

useFakeTime();

const ALICE = { "x-user": "alice", "idempotency-key": "k1" };
const FAILED_SAFE = ["504 timeout", "410 idempotency-response-unavailable", 1];

it.each([
  ["cannot be given accessors", (c) => Object.defineProperty(c, "finalized", { configurable: false })],
  ["has a fixed route index", (c) => Object.defineProperty(c.req, "routeIndex", { configurable: false })],
  ["lacks a method", (c) => Object.defineProperty(c, "html", { value: undefined })],
  [
    "cannot be made a second time",
    (c) =>
      Object.setPrototypeOf(c, Object.create(Object.getPrototypeOf(c), { constructor: { value: Symbol } })),
  ],
])("a context that %s gives a 504, one warning, a 410 and no second run", async (_name, alter) => {
  const running = gate();
  const handler = (c) => running.pass().then(() => c.json({ paid: true }, 201));
  const before = (c, next) => alter(c) && next();
  const api = guarded({ store: memoryStore(), timeout: "1s", idempotency: true }, handler, [before]);
  const first = api.post();
  await advance(1000);
  running.open();
  await advance(10);
  expect([await outcome(first), await outcome(api.post()), api.runs]).toEqual(FAILED_SAFE);
  expect(api.eventsOf("warning")).toMatchObject([{ topic: "late-response-lost" }]);
});

it("a Hono that ends a request in another way gives the same", async () => {
  const running = gate();
  const handler = (c) => running.pass().then(() => c.json({ paid: true }, 201));
  const api = guarded({ store: memoryStore(), timeout: "1s", idempotency: true }, handler);
  // Like `app.fetch`, this runs the middleware on one context. Unlike it, it never reads `finalized` at the end.
  const c = await new Promise((resolve) => {
    const capture = (context) => {
      resolve(context);
      return new Response();
    };
    new Hono().post("/pay", capture).request("/pay", { method: "POST", headers: ALICE });
  });
  const [middleware, route] = api.app.routes.map((entry) => entry.handler);
  const first = middleware(c, async () => void (await route(c))).then(() => c.res);
  await advance(1000);
  running.open();
  await advance(10);
  expect([await outcome(first), await outcome(api.post()), api.runs]).toEqual(FAILED_SAFE);
  expect(api.eventsOf("warning")).toMatchObject([{ topic: "late-response-lost" }]);
});
