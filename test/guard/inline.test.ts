/** A handler that calls a limit itself, inside a claim, and goes on although it is refused. */
import { createGuard, memoryStore } from "edgeward";
import { idempotency, rateLimit, timeout } from "edgeward/hono";
import { Hono } from "hono";
import { describe, expect, it } from "vitest";
import { clientOf, guarded, outcome, user } from "../support/app.ts";
import { advance, gate, idle, useFakeTime } from "../support/time.ts";

useFakeTime();

const NEVER = { limit: 1, window: "1m", cost: 2 };
const refuse = (c) => rateLimit({ store: memoryStore(), user, ...NEVER })(c, async () => {});
const admit = (c) => rateLimit({ store: memoryStore(), user, limit: 9, window: "1m" })(c, async () => {});
const keyed = (handler) => guarded({ store: memoryStore(), timeout: "1s", idempotency: true }, handler);

it("keeps the key for an error of the handler's own, without the refusal's headers", async () => {
  const api = keyed((c) => refuse(c).then(() => c.json({ declined: true }, 402)));
  const first = await api.post();
  expect([await outcome(first), first.headers.get("cache-control")]).toEqual(["402", null]);
  expect([await outcome(api.post()), api.runs]).toEqual(["402 replayed", 1]);
});

it.each([
  ["admits", admit],
  ["refuses", refuse],
])("sends the refusal, and frees the key, after a second limit that %s", async (_name, second) => {
  const api = keyed(async (c) => {
    await refuse(c);
    await second(c);
    return c.res;
  });
  expect([await outcome(api.post()), await outcome(api.post())]).toEqual(Array(2).fill("429 rate-limited"));
});

describe.each(["before", "after"])("a refusal %s the 504", (when) => {
  async function work(running, callLimit) {
    if (when === "before") await callLimit();
    await running.pass();
    if (when === "after") await callLimit();
  }

  async function sendLate(running, send) {
    const first = send();
    await advance(1000);
    running.open();
    await advance(10);
    return [await outcome(first), await outcome(send())];
  }

  it("leaves a late result to the retry in Hono", async () => {
    const running = gate();
    const api = keyed((c) => work(running, () => refuse(c)).then(() => c.json({ paid: true }, 201)));
    expect([await sendLate(running, api.post), api.runs]).toEqual([["504 timeout", "201 replayed"], 1]);
  });

  it("leaves a late result to the retry under createGuard", async () => {
    const running = gate();
    const outer = createGuard({ store: memoryStore(), user: () => 1, timeout: "1s", idempotency: true });
    const limit = createGuard({ store: memoryStore(), user: () => 1, rateLimit: NEVER });
    const handler = async (request) => {
      await work(running, () => limit(request, () => new Response()));
      return new Response("paid", { status: 201 });
    };
    const init = { method: "POST", headers: { "idempotency-key": "k" } };
    const send = () => outer(new Request("https://shop.example/", init), handler);
    expect(await sendLate(running, send)).toEqual(["504 timeout", "201 replayed"]);
  });
});

it("frees the key when a mounted limit refuses while slow middleware still holds the 504", async () => {
  const [leaving, identifying] = [gate(), gate()];
  const store = memoryStore();
  const slowUser = (c) => identifying.pass().then(() => user(c));
  const app = new Hono()
    .use((_c, next) => next().then(leaving.pass))
    .use(
      timeout("1s"),
      idempotency({ store, user }),
      rateLimit({ store, user: slowUser, limit: 9, window: "1m" }),
    )
    .post("*", (c) => c.text("paid", 201));
  const { post } = clientOf(app);
  const first = post();
  await advance(1010);
  identifying.open();
  await idle();
  leaving.open();
  await advance(10);
  expect([await outcome(first), await outcome(post())]).toEqual(["504 timeout", "201"]);
});
