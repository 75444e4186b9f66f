import { createFetch } from "edgeward/client";
import { after, equal, failure, refuses, same, test } from "../../async/portable/kit.ts";
import { POST, problem, reply, reset, scripted, stalling, URL, wait } from "./script.ts";

test("network errors, 408, 429, 500, 502, 503 and 504 are retried", async () => {
  for (const first of [reset, ...[408, 429, 500, 502, 503, 504].map((status) => reply(status))]) {
    equal(await scripted([first, reply(200)]).status(), 200);
  }
});

test("no other status is retried, even with Retry-After", async () => {
  for (const status of [200, 301, 400, 401, 404, 409, 410, 422, 501]) {
    equal(await scripted([wait(status, "1"), reset]).status(), status);
  }
});

test("after the last attempt its response is returned whole, or its error is the cause", async () => {
  const api = scripted([reply(503)]);
  equal([await (await api.fetch(URL)).text(), api.each("at")], ["503", [0, 100, 300]]);
  const { name, code, reason, attempts, cause } = await failure(scripted([reset]).fetch(URL));
  equal(
    [name, code, reason, attempts, cause.message],
    ["RetryError", "gave-up", "attempts", 3, "connection reset"],
  );
});

test("with maxAttempts 1, a connection that resets is one call", async () => {
  const api = scripted([reset], { maxAttempts: 1 });
  await failure(api.fetch(URL));
  equal(api.sent.length, 1);
});

test("a replayed error is final", async () => {
  for (const status of [409, 503]) {
    const replay = reply(status, { "idempotent-replayed": "true", "retry-after": "1" });
    equal(await scripted([replay, reset], { idempotencyKey: true }).status(POST), status);
  }
});

test.onRealTime(
  "an unknown outcome or an unreadable record is final, and its body is still there",
  async () => {
    for (const code of ["idempotency-outcome-unknown", "idempotency-record-unreadable"]) {
      const api = scripted([problem(JSON.stringify({ code })), reset], { idempotencyKey: true });
      equal(await (await api.fetch(URL, POST)).json(), { code });
    }
  },
);

test.onRealTime("any other problem body is retried, and an endless one is not read to its end", async () => {
  const endless = stalling(500, { "content-type": "application/problem+json" }, " ".repeat(20_000));
  for (const first of [problem('{"code":"other"}'), problem("null"), problem("<html>"), endless]) {
    equal(await scripted([first, reply(200)], { backoff: { base: 0 } }).status(), 200);
  }
  equal(endless.cancelled, 1);
});

test("a discarded response is cancelled, even if onRetry throws", async () => {
  const busy = stalling(503);
  equal([await scripted([busy, busy, reply(200)]).status(), busy.cancelled], [200, 2]);
  equal(await failure(scripted([busy], { onRetry: () => Promise.reject("enough") }).fetch(URL)), "enough");
  equal(busy.cancelled, 3);
});

test("a response that comes after its attempt's timeout is cancelled", async () => {
  const late = stalling(200);
  equal(await scripted([() => after(500).then(late), reply(201)], { attemptTimeout: 50 }).status(), 201);
  await after(500);
  equal(late.cancelled, 1);
});

test("onRetry is told the attempt, the wait and the response or error", async () => {
  const events = [];
  const onRetry = async ({ attempt, delayMs, request, response, error }) =>
    events.push([attempt, delayMs, request.url, error?.message ?? (await response.text())]);
  await scripted([reset, wait(429, "2"), reply(200)], { onRetry }).status();
  equal(events, [
    [1, 100, URL, "connection reset"],
    [2, 2000, URL, "429"],
  ]);
});

test("a response without a body is returned as it is", async () => {
  const empty = new Response(null, { status: 204 });
  same(await scripted([() => empty]).fetch(URL), empty);
});

test("a bad URL is the usual TypeError, and nothing is sent", async () => {
  const api = scripted([reset]);
  equal([(await failure(api.fetch("http://"))).name, api.sent.length], ["TypeError", 0]);
});

test("createFetch names a bad option when it is made", async () => {
  await refuses(() => createFetch({ retries: 1 }), /got "retries"/);
  await refuses(() => createFetch({ timeout: 2 ** 31 }), /timeout must be a duration/);
  await refuses(() => createFetch({ budget: { ratio: -1 } }), /budget.ratio .* got -1/);
  await refuses(() => createFetch({ budget: 5 }), /budget must be an object, got 5/);
  await refuses(() => createFetch({ concurrency: 0 }), /concurrency must be/);
  await refuses(() => createFetch({ idempotencyKey: "k1" }), /idempotencyKey must be/);
});

test.onRealTime("a fetch that takes only the request gets the whole body on each attempt", async () => {
  const bodies = [];
  const fetch = async (request) => reply(bodies.push(await request.text()) < 3 ? 503 : 201)();
  const api = scripted([], { fetch, idempotencyKey: true, backoff: { base: 0 } });
  equal([await api.status(POST), bodies], [201, ["order", "order", "order"]]);
});

test("a reason phrase that the Response constructor would refuse is kept", async () => {
  const created = () => Object.defineProperty(reply(201)(), "statusText", { value: "Создано" });
  const response = await scripted([created]).fetch(URL);
  equal([response.statusText, await response.text()], ["Создано", "201"]);
});

test("a Request's referrer policy is kept, on the runtimes that have one", async () => {
  const input = new Request(URL, { referrerPolicy: "no-referrer" });
  const policies = [];
  const fetch = (request, init) => policies.push(new Request(request, init).referrerPolicy) && reply(200)();
  await scripted([], { fetch }).status(undefined, input);
  equal(policies, [input.referrerPolicy]);
});
