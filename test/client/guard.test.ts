/** The two halves together: the real client against the real guard. */
import { memoryStore } from "edgeward";
import { mapConcurrent, sleep } from "edgeward/async";
import { createFetch } from "edgeward/client";
import { expect, test, vi } from "vitest";
import { guarded } from "../support/app.ts";
import { seeded } from "../support/seeded.ts";
import { onFakeTime, useFakeTime } from "../support/time.ts";

useFakeTime();

const pay = (fetch, order) =>
  fetch("https://api.test/pay", {
    method: "POST",
    headers: { "x-user": "alice" },
    body: JSON.stringify({ order }),
  });

test("with 30% of responses dropped and some handlers past the timeout, 1,000 payments make 1,000 charges", async () => {
  const random = seeded(20_260_101);
  const charges = [];
  const seen = { sent: 0, dropped: 0, replayed: 0, 201: 0, 409: 0, 504: 0 };
  const options = { store: memoryStore({ now: () => Date.now() }), timeout: "1s", idempotency: true };
  const { app } = guarded(options, async (c) => {
    const { order } = await c.req.json();
    await sleep(order % 10 === 0 ? "4s" : "20ms");
    charges.push(order);
    return c.json({ order }, 201);
  });
  const fetch = createFetch({
    idempotencyKey: true,
    maxAttempts: 20,
    timeout: "5m",
    budget: { reserve: 2000 },
    random,
    async fetch(request, init) {
      const response = await app.request(request, init);
      seen.sent++;
      seen[response.status]++;
      if (response.headers.has("idempotent-replayed")) seen.replayed++;
      if (random() >= 0.3) return response;
      seen.dropped++;
      throw new TypeError("connection reset");
    },
  });

  const orders = Array.from({ length: 1000 }, (_, order) => order);
  const receiptOf = async (order) => (await pay(fetch, order)).json();
  const receipts = await onFakeTime(mapConcurrent(orders, receiptOf, { concurrency: 100 }));
  expect(receipts).toEqual(orders.map((order) => ({ order })));
  expect(charges.toSorted((a, b) => a - b)).toEqual(orders);
  expect(seen.dropped / seen.sent).toBeCloseTo(0.3, 1);
  expect(seen[504]).toBe(100);
  expect(Math.min(seen[409], seen.replayed)).toBeGreaterThan(100);
});

test("a handler that charges and then fails is asked once more, and its replayed error is final", async () => {
  const api = guarded({ store: memoryStore(), idempotency: true }, (c) => c.text("provider down", 503));
  const send = vi.fn(api.app.request);
  const response = await onFakeTime(
    pay(createFetch({ idempotencyKey: true, maxAttempts: 9, fetch: send }), 1),
  );
  expect([response.status, send.mock.calls.length, api.runs]).toEqual([503, 2, 1]);
});

test("a client that meets the limiter comes back once, when there is room", async () => {
  const api = guarded({
    store: memoryStore({ now: () => Date.now() }),
    rateLimit: { limit: 1, window: "5s" },
    idempotency: true,
  });
  const send = vi.fn(api.app.request);
  const fetch = createFetch({ idempotencyKey: true, fetch: send });
  await onFakeTime(pay(fetch, 1));
  expect([(await onFakeTime(pay(fetch, 2))).status, send.mock.calls.length]).toEqual([201, 3]);
});
