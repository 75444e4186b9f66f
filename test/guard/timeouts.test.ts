import { createRequire } from "node:module";
import { memoryStore } from "edgeward";
import { guard, idempotency, rateLimit, timeout } from "edgeward/hono";
import { Hono } from "hono";
import { every } from "hono/combine";
import { cors } from "hono/cors";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { clientOf, guarded, outcome, user } from "../support/app.ts";
import { onBothStores } from "../support/stores.ts";
import { advance, gate, idle, useFakeTime } from "../support/time.ts";

useFakeTime();

const LIMIT = { after: "1s", grace: "5s" };
const MOUNTINGS = {
  "one guard": (store) => [guard({ store, user, timeout: LIMIT, idempotency: true })],
  "timeout, then idempotency": (store) => [timeout(LIMIT), idempotency({ store, user })],
  "idempotency, then timeout": (store) => [idempotency({ store, user }), timeout(LIMIT)],
  "a guard inside a shorter timeout": (store) => [
    timeout(LIMIT),
    guard({ store, user, timeout: "3s", idempotency: true }),
  ],
  "a shorter timeout inside a guard": (store) => [
    guard({ store, user, timeout: "3s", idempotency: true }),
    rateLimit({ store, user, concurrency: 5 }),
    timeout(LIMIT),
  ],
};
const imitateHono = async (c, next) => {
  await next();
  expect(c.finalized && c.res.status).toBeGreaterThan(0);
};
const origin = { origin: "https://shop.example" };
const untilAborted = ({ signal }) =>
  new Promise((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)));

for (const [mounting, mount] of Object.entries(MOUNTINGS)) {
  describe(mounting, () =>
    onBothStores((makeStore) => {
      /** Sends one request, whose handler waits at a gate and then ends as `end` does. */
      async function start({
        end = (c) => c.json({ id: 1 }, 201),
        outer = [],
        inner = [],
        subApp = false,
        ...request
      } = {}) {
        const running = gate();
        const run = { finish: running.open, count: 0, state: undefined };
        const app = new Hono().use(cors({ origin: (value) => value }), ...outer);
        const routes = subApp ? new Hono() : app;
        for (const each of [app, routes]) each.onError((error, c) => c.json({ error: error.message }, 500));
        routes.use(...mount(makeStore()), ...inner);
        routes.post("/:action", async (c) => {
          run.count++;
          run.state = c.var.guard;
          c.header("location", "/payments/1");
          await running.pass();
          return end(c);
        });
        if (subApp) app.route("/", routes);
        const { post } = clientOf(app);
        const first = post({ headers: origin, ...request });
        await running.reached;
        return Object.assign(run, { first, post });
      }

      it.each([
        ["c.json", {}],
        [
          "a raw Response",
          { end: () => Response.json({ id: 1 }, { status: 201, headers: { location: "/payments/1" } }) },
        ],
        ["setting c.res", { end: (c) => void Object.assign(c, { res: c.json({ id: 1 }, 201) }) }],
        ["behind middleware that reads finalized and then res", { outer: [imitateHono], subApp: true }],
        [
          "a handler that reads its params late",
          { end: (c) => c.json({ id: c.req.param("action").length - 2 }, 201) },
        ],
        ["a sub-app with its own error handler", { subApp: true }],
      ])("gives the retry after a 504 the real response, from %s", async (_name, options) => {
        const run = await start(options);
        await advance(1000);
        const first = await run.first;
        expect(await outcome(first)).toBe("504 timeout");
        expect(Object.fromEntries(first.headers)).toMatchObject({
          "access-control-allow-origin": origin.origin,
          vary: "Origin",
          "retry-after": "1",
        });
        expect(first.headers.get("access-control-expose-headers")).toContain("Retry-After");
        expect(first.headers.has("location")).toBe(false);
        expect([run.state.signal.aborted, run.state.remainingMs()]).toEqual([false, 5000]);
        expect(await outcome(run.post())).toBe("409 idempotency-key-in-use");

        run.finish();
        await idle();
        const retry = await run.post();
        expect([await outcome(retry), await retry.json(), run.count]).toEqual(["201 replayed", { id: 1 }, 1]);
        expect(
          ["location", "retry-after", "access-control-allow-origin"].map((name) => retry.headers.get(name)),
        ).toEqual(["/payments/1", null, null]);
      });

      it("stores an error that comes in the grace", async () => {
        const run = await start({ end: () => Promise.reject(new Error("declined")) });
        await advance(1000);
        run.finish();
        await idle();
        const retry = await run.post();
        expect([await outcome(retry), await retry.json()]).toEqual(["500 replayed", { error: "declined" }]);
      });

      it("aborts when the grace ends, and a throw then leaves the claim abandoned", async () => {
        const run = await start({ end: (c) => untilAborted(c.var.guard) });
        run.finish();
        expect(run.state.remainingMs()).toBe(6000);
        await advance(5999);
        expect(run.state.signal.aborted).toBe(false);
        await advance(1);
        expect(run.state.signal.reason.name).toBe("TimeoutError");
        await advance(10_000, 2000);
        expect(await outcome(run.post())).toBe("500 idempotency-outcome-unknown");
      });

      it("still stores a result that comes after the grace", async () => {
        const run = await start();
        await advance(20_000, 2000);
        run.finish();
        await idle();
        expect(await outcome(run.post())).toBe("201 replayed");
      });

      it("finishes the work when the client hangs up, within the grace from then", async () => {
        const client = new AbortController();
        const run = await start({ signal: client.signal });
        await advance(250);
        client.abort();
        expect([run.state.signal.aborted, run.state.remainingMs()]).toEqual([false, 5000]);
        run.finish();
        await run.first;
        expect([await outcome(run.post()), run.count]).toEqual(["201 replayed", 1]);
      });

      it.each([
        ["throws", (c) => untilAborted(c.var.guard)],
        ["returns", (c) => untilAborted(c.var.guard).catch(() => c.text("cancelled", 499))],
      ])("cancels work without a key, and the 504 stands when it %s", async (_name, end) => {
        const seen = [];
        const watch = async (c, next) => {
          await next();
          for (let turn = 0; turn < 30; turn++) seen.push(await c.res.status);
        };
        const run = await start({ key: null, end, outer: [watch] });
        run.finish();
        expect(run.state.remainingMs()).toBe(1000);
        await advance(1000);
        const first = await run.first;
        expect([
          await outcome(first),
          first.headers.has("retry-after"),
          run.state.signal.reason.name,
        ]).toEqual(["504 timeout", false, "TimeoutError"]);
        expect(new Set(seen)).toEqual(new Set([504]));
      });

      describe("behind slow outer middleware", () => {
        async function stalled(options) {
          const leaving = gate();
          const slow = async (c, next) => {
            await next();
            if (c.res.status !== 504) return;
            await leaving.pass();
            c.header("x-outer", "yes");
            c.res.headers.set("x-raw", "yes");
          };
          const run = await start({ outer: [slow], ...options });
          await advance(1000);
          await leaving.reached;
          const leave = async () => {
            leaving.open();
            const first = await run.first;
            expect([await outcome(first), first.headers.get("x-outer"), first.headers.get("x-raw")]).toEqual([
              "504 timeout",
              "yes",
              "yes",
            ]);
          };
          return Object.assign(run, { leave });
        }

        it("keeps a response that comes after the 504 has left", async () => {
          const run = await stalled();
          await run.leave();
          run.finish();
          await idle();
          const retry = await run.post();
          expect([await outcome(retry), retry.headers.has("x-outer")]).toEqual(["201 replayed", false]);
        });

        it.each([
          ["response", {}],
          ["error", { end: () => Promise.reject(new Error("late")) }],
        ])("answers 410, and never runs again, for a %s that Hono drops", async (_name, options) => {
          const run = await stalled(options);
          run.finish();
          await idle();
          await run.leave();
          expect([await outcome(run.post()), run.count]).toEqual(["410 idempotency-response-unavailable", 1]);
        });

        it("leaves the handler its params behind `every`", async () => {
          const late = gate();
          const pass = (_c, next) => next();
          const steps = every(...Array(10).fill(pass));
          const end = async (c) => {
            await late.pass();
            return c.text(c.req.param("action"));
          };
          const run = await stalled({ end: (c) => steps(c, () => {}).then(() => end(c)) });
          run.finish();
          await late.reached;
          await run.leave();
          late.open();
          await idle();
          expect(await (await run.post()).text()).toBe("pay");
        });

        it("keeps no response after a status that may have been the 504's", async () => {
          const late = gate();
          const end = async (c) => {
            c.status(402);
            await late.pass();
            return c.text("declined");
          };
          const run = await stalled({ end });
          await advance(10);
          run.finish();
          await late.reached;
          await run.leave();
          late.open();
          await idle();
          expect(await outcome(run.post())).toBe("410 idempotency-response-unavailable");
        });

        it("never takes Hono's blank response for the one that it dropped", async () => {
          const returning = gate();
          const run = await stalled({ subApp: true, inner: [(_c, next) => next().then(returning.pass)] });
          run.finish();
          await returning.reached;
          await run.leave();
          returning.open();
          await idle();
          expect(await outcome(run.post())).toBe("410 idempotency-response-unavailable");
        });
      });
    }),
  );
}

describe("the deadline", () => {
  it("covers the store call, and the handler never starts after it", async () => {
    const store = memoryStore();
    const replying = gate();
    const slow = {
      ...store,
      admit: (...args) => store.admit(...args).then((admission) => replying.pass().then(() => admission)),
    };
    const api = guarded({
      store: slow,
      timeout: "1s",
      idempotency: true,
      rateLimit: { limit: 1, window: "1h" },
    });
    const first = api.post();
    await advance(1000);
    expect(await outcome(first)).toBe("504 timeout");
    replying.open();
    await idle();
    expect(api.runs).toBe(0);
    expect(await outcome(api.post())).toBe("201");
  });

  it("covers reading the request's body", async () => {
    const { readable, writable } = new TransformStream();
    const api = guarded({ store: memoryStore(), timeout: "1s", idempotency: true });
    const first = api.post({ body: readable });
    await advance(1000);
    expect(await outcome(first)).toBe("504 timeout");
    await writable.close();
    await idle();
    expect([api.runs, await outcome(api.post())]).toEqual([0, "201"]);
  });

  it("bars a handler that slow middleware would start after it", async () => {
    const slow = gate();
    const handler = vi.fn((c) => c.text("ran"));
    const app = new Hono().use(timeout("1s"), (_c, next) => slow.pass().then(next)).post("/pay", handler);
    const first = clientOf(app.onError((_error, c) => c.text("", 500))).post();
    await advance(1000);
    slow.open();
    await idle();
    expect([await outcome(first), handler.mock.calls.length]).toEqual(["504 timeout", 0]);
  });

  it("sends a response whose save is slow rather than a 504", async () => {
    const store = memoryStore();
    const saving = gate();
    const api = guarded({
      store: { ...store, settle: (...args) => saving.pass().then(() => store.settle(...args)) },
      timeout: "1s",
      idempotency: true,
    });
    const first = api.post();
    await advance(1000);
    expect(await (await first).json()).toEqual({ run: 1 });
    saving.open();
    await idle();
    expect(await outcome(api.post())).toBe("201 replayed");
  });

  it("reports a late error, which is no unhandled rejection", async () => {
    const late = new Error("late");
    const running = gate();
    const api = guarded({ timeout: "1s" }, () => running.pass().then(() => Promise.reject(late)));
    const first = api.get();
    await advance(1000);
    running.open();
    await idle();
    expect([await outcome(first), api.eventsOf("late-error")[0].error]).toEqual(["504 timeout", late]);
  });

  it("keeps the CORS headers of middleware mounted inside it", async () => {
    const app = new Hono().use(timeout("1s"), cors()).get("/pay", gate().pass);
    const first = clientOf(app).get({ headers: origin });
    await advance(1000);
    expect((await first).headers.get("access-control-allow-origin")).toBe("*");
  });

  it("lets outer middleware replace the 504, and onRefused write it", async () => {
    const replace = async (c, next) => {
      await next();
      c.res = c.text(`${await c.res.text()}!`, 503);
    };
    const onRefused = async (refusal, c) => c.text(refusal.code, 504);
    const first = guarded({ timeout: "1s", onRefused }, gate().pass, [replace]).get();
    await advance(1000);
    expect([(await first).status, await (await first).text()]).toEqual([503, "timeout!"]);
  });

  const refuseAs503 = (c) => {
    c.status(503);
    return c.json({ busy: true });
  };
  const replaceTimeout = async (c, next) => {
    await next();
    if (c.res.status === 504) c.res = refuseAs503(c);
  };

  it.each([
    ["onRefused", { onRefused: (_refusal, c) => refuseAs503(c) }, []],
    ["outer middleware", {}, [replaceTimeout]],
  ])("shares no status or header between the handler and what %s makes", async (_name, options, before) => {
    const running = gate();
    const handler = async (c) => {
      c.header("Location", "/payments/1");
      await running.pass();
      return c.json({ paid: true });
    };
    const api = guarded(
      { store: memoryStore(), timeout: "1s", idempotency: true, ...options },
      handler,
      before,
    );
    const pending = api.post();
    await advance(1000);
    const first = await pending;
    expect([first.status, await first.json(), first.headers.get("location")]).toEqual([
      503,
      { busy: true },
      null,
    ]);
    running.open();
    await idle();
    const retry = await api.post();
    expect([await outcome(retry), retry.headers.get("location")]).toEqual(["200 replayed", "/payments/1"]);
  });

  it("does not let releaseOn free a key whose work it cut short", async () => {
    const options = { store: memoryStore(), timeout: LIMIT, idempotency: { releaseOn: [500] } };
    const api = guarded(options, (c) => untilAborted(c.var.guard));
    api.post();
    await advance(20_000, 1000);
    expect([await outcome(api.post()), api.runs]).toEqual(["500 idempotency-outcome-unknown", 1]);
  });

  it("works on another copy of Hono, such as the one that require gives", async () => {
    const { Hono: Other } = createRequire(import.meta.url)("hono");
    const first = clientOf(new Other().use(timeout("1s")).get("/pay", gate().pass)).get();
    await advance(1000);
    expect(await outcome(first)).toBe("504 timeout");
  });

  it("keeps the late result of an app that a handler calls, which joins the claim", async () => {
    const store = memoryStore();
    const running = gate();
    const inner = new Hono().use(timeout("1s"), idempotency({ store, user }));
    inner.post("/pay", (c) => running.pass().then(() => c.text("paid", 201)));
    const { post } = clientOf(
      new Hono().use(idempotency({ store, user })).all("*", (c) => inner.fetch(c.req.raw)),
    );
    const first = post();
    await advance(1000);
    expect(await outcome(first)).toBe("504 timeout");
    running.open();
    await idle();
    expect(await outcome(post())).toBe("201 replayed");
  });

  it("leaves no timer behind a request that ends in time", async () => {
    await guarded({
      store: memoryStore(),
      timeout: "1s",
      idempotency: true,
      rateLimit: { concurrency: 1 },
    }).post();
    await idle();
    expect(vi.getTimerCount()).toBe(0);
  });
});

describe("without a key, the client's signal", () => {
  async function abortedAfter(respond, abortWhen) {
    const client = new AbortController();
    const signals = [];
    const api = guarded({ timeout: "1s" }, (c) => {
      signals.push(c.var.guard.signal);
      if (abortWhen === "running") client.abort("a string, as on Node");
      return respond(c);
    });
    await api.get({ signal: client.signal });
    client.abort();
    return signals[0].reason?.name;
  }

  it("aborts the work", async () => {
    expect(await abortedAfter((c) => c.text(""), "running")).toBe("AbortError");
  });

  it("still does while the response is being sent", async () => {
    expect(await abortedAfter((c) => c.body(new ReadableStream()))).toBe("AbortError");
  });

  it("is ignored after the response on Deno, which aborts it every time, unless that is an event stream", async () => {
    vi.stubGlobal("Deno", {});
    onTestFinished(vi.unstubAllGlobals);
    expect(await abortedAfter((c) => c.text(""))).toBeUndefined();
    expect(await abortedAfter((c) => c.body("", 200, { "content-type": "text/event-stream" }))).toBe(
      "AbortError",
    );
  });
});
