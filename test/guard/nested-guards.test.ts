/** A keyed handler that calls other guards, under `createGuard`. */

import { createGuard, memoryStore } from "edgeward";
import { expect, it } from "vitest";
import { outcome } from "../support/app.ts";
import { advance, onFakeTime, useFakeTime } from "../support/time.ts";

useFakeTime();

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const ROOMY = { limit: 9, window: "1m" };
const NEVER = { limit: 1, window: "1m", cost: 2 };
const keyedRequest = () =>
  new Request("https://shop.example/pay", { method: "POST", headers: { "idempotency-key": "k" } });

function setUp(handler) {
  const options = { store: memoryStore(), user: () => 1 };
  const claim = createGuard({ ...options, idempotency: true });
  const api = {
    charges: 0,
    timed: createGuard({ timeout: "1s" }),
    limited: createGuard({ ...options, rateLimit: ROOMY }),
    refusing: createGuard({ ...options, rateLimit: { ...NEVER, name: "never" } }),
    async charge() {
      api.charges++;
      await sleep(1500);
      return new Response("paid", { status: 201 });
    },
    send: () => onFakeTime(claim(keyedRequest(), (request) => handler(request, api))),
  };
  return api;
}

it("runs once when a second guard is called after an inner timeout's work has ended", async () => {
  const api = setUp(async (request, { timed, limited, charge }) => {
    const response = await timed(request, charge);
    await sleep(1000);
    await limited(request, () => new Response("audited"));
    return response;
  });
  const answers = [await outcome(api.send()), await outcome(api.send())];
  expect([answers, api.charges]).toEqual([["504 timeout", "201 replayed"], 1]);
});

it("stores the late result of a timeout that starts while another guard is running", async () => {
  const api = setUp(async (request, { timed, limited, charge }) => {
    const beside = limited(request, () => sleep(200).then(() => new Response("audited")));
    await sleep(10);
    const [response] = await Promise.all([timed(request, charge), beside]);
    return response;
  });
  const first = await outcome(api.send());
  await advance(1000);
  expect([first, await outcome(api.send())]).toEqual(["504 timeout", "201 replayed"]);
});

it("frees the key after a refusal that comes while another guard is running", async () => {
  const api = setUp(async (request, { refusing, limited, charge }) => {
    const beside = limited(request, () => sleep(200).then(() => new Response("audited")));
    await sleep(10);
    const [response] = await Promise.all([refusing(request, charge), beside]);
    return response;
  });
  expect([await outcome(api.send()), await outcome(api.send())]).toEqual(Array(2).fill("429 rate-limited"));
});

it("sends and stores the late response when the handler waits for it after an inner 504", async () => {
  const api = setUp(async (request, { timed, charge }) => {
    const charging = charge();
    const response = await timed(request, () => charging);
    if (response.status !== 504) return response;
    const late = await charging;
    await sleep(10);
    return late;
  });
  const body = await (await api.send()).text().catch((error) => error.message);
  expect([body, await outcome(api.send())]).toEqual(["paid", "201 replayed"]);
});
