/** Limits inside a claim: mounted, or called by a handler that goes on although it is refused. */
import { createGuard, memoryStore } from "edgeward";
import { guard, idempotency, rateLimit, timeout } from "edgeward/hono";
import { Hono } from "hono";
import { every } from "hono/combine";
import { HTTPException } from "hono/http-exception";
import { describe, expect, it } from "vitest";
import { clientOf, guarded, outcome, user } from "../support/app.ts";
import { advance, gate, idle, onFakeTime, useFakeTime } from "../support/time.ts";

useFakeTime();

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const ROOMY = { limit: 9, window: "1m" };
const keyedRequest = () =>
  new Request("https://shop.example/pay", { method: "POST", headers: { "idempotency-key": "k" } });
const NEVER = { limit: 1, window: "1m", cost: 2 };
const never = rateLimit({ store: memoryStore(), user, ...NEVER });
const refuse = (c) => never(c, async () => {});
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

describe.each([
  ["at once", () => {}],
  ["after a wait", () => sleep(10)],
  ["after the 504", () => sleep(1500)],
])("a Response of the handler's own making, returned %s", (_when, wait) => {
  async function sendTwice(status) {
    const api = keyed(async (c) => {
      await refuse(c);
      const waiting = api.runs === 1 && wait();
      if (waiting) await waiting;
      return new Response("own", { status });
    });
    await onFakeTime(api.post());
    await advance(1000);
    return [await outcome(api.post()), api.runs];
  }

  it("is stored", async () => expect(await sendTwice(201)).toEqual(["201 replayed", 1]));
  it("frees the key if it repeats the refusal's status", async () =>
    expect(await sendTwice(429)).toEqual(["429", 2]));
});

it("shows the handler a finalized context straight after the refusal", async () => {
  const api = keyed(async (c) => {
    await never(c, async () => {});
    return c.finalized ? undefined : c.text("ran", 201);
  });
  expect([await outcome(api.post()), await outcome(api.post())]).toEqual(Array(2).fill("429 rate-limited"));
});

it("stores the success of a handler that calls the limit through `every`", async () => {
  const api = keyed((c) => every(never)(c, async () => {}).then(() => c.text("paid", 201)));
  expect([await outcome(api.post()), await outcome(api.post())]).toEqual(["201", "201 replayed"]);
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

function countingFailures() {
  const store = memoryStore();
  const failures = rateLimit({ store, user, ...ROOMY });
  const app = new Hono()
    .use(async (c, next) => {
      await next();
      if (c.res.status >= 500) await failures(c, async () => {});
    })
    .use(guard({ store, user, timeout: "1s", idempotency: true }))
    .post("*", (c) => sleep(1500).then(() => c.text("paid", 201)));
  return clientOf(app);
}

it("sends the 504, and keeps the late result, when outer middleware calls a limit on its way out", async () => {
  const { post } = countingFailures();
  let answer = "no response yet";
  outcome(post()).then((text) => (answer = text));
  await advance(2000);
  expect([answer, await outcome(onFakeTime(post()))]).toEqual(["504 timeout", "201 replayed"]);
});

it("runs once when a handler calls a limit after its 504, and returns a Response of its own", async () => {
  const store = memoryStore();
  const receipts = rateLimit({ store, user, ...ROOMY });
  let charges = 0;
  const app = new Hono()
    .use(guard({ store, user, timeout: "1s", idempotency: true }))
    .post("*", async (c) => {
      charges++;
      await sleep(1500);
      await receipts(c, async () => {});
      return Response.json({ paid: true }, { status: 201 });
    });
  const { post } = clientOf(app);
  const first = await outcome(onFakeTime(post()));
  await advance(1000);
  expect([first, await outcome(onFakeTime(post())), charges]).toEqual(["504 timeout", "201 replayed", 1]);
});

it("runs once when a Hono handler under createGuard is refused inline, and answers with c.json()", async () => {
  const store = memoryStore();
  const receipts = rateLimit({ store, user: () => 1, ...NEVER });
  const claim = createGuard({ store, user: () => 1, idempotency: true });
  let charges = 0;
  // With any middleware, Hono runs the handler through `compose`, which drops an answer to a finalized context.
  const app = new Hono()
    .use((_c, next) => next())
    .post("*", async (c) => {
      charges++;
      await receipts(c, async () => {});
      return c.json({ paid: true }, 201);
    });
  const send = () => outcome(claim(keyedRequest(), (request) => app.fetch(request)));
  const answers = [await send(), await send(), await send()];
  expect({ answers, charges }).toMatchObject({ charges: 1 });
});

it.each([
  ["gives it another status", (c) => (c.res = c.json({ busy: true }, 503))],
  [
    "throws in its place",
    () => {
      throw new HTTPException(503);
    },
  ],
])("frees the key after a mounted limit refuses, and middleware between %s", async (_name, reword) => {
  const store = memoryStore();
  const app = new Hono()
    .use(idempotency({ store, user }))
    .use(async (c, next) => {
      await next();
      if (c.res.status === 429) reword(c);
    })
    .use(rateLimit({ store, user, limit: 1, window: "1s", algorithm: "fixed" }))
    .post("*", (c) => c.text("paid", 201));
  const { post } = clientOf(app);
  await post({ key: "earlier" });
  const first = await outcome(post());
  await advance(5000);
  expect([first, await outcome(post())]).toEqual(["503", "201"]);
});

it.each([
  ["every", (middleware) => new Hono().use(every(middleware))],
  [
    "a sub-app",
    (middleware) =>
      new Hono().route(
        "/",
        new Hono().use(middleware).onError((_error, c) => c.text("", 500)),
      ),
  ],
])(
  "frees the key when a limit refuses after the 504, and its empty return passes through %s",
  async (_name, mount) => {
    const store = memoryStore();
    let waits = 0;
    const cost = () => (waits++ === 0 ? sleep(1500).then(() => 1) : 1);
    const app = mount(guard({ store, user, timeout: "1s", idempotency: true }))
      .use(rateLimit({ store, user, ...ROOMY, cost }))
      .post("*", (c) => c.text("paid", 201));
    const { post } = clientOf(app);
    const first = await outcome(onFakeTime(post()));
    await advance(1000);
    expect([first, await outcome(post())]).toEqual(["504 timeout", "201"]);
  },
);
