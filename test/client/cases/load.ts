import { createPool } from "edgeward/async";
import { createRetryBudget } from "edgeward/client";
import { abortAfter, after, equal, failure, range, test } from "../../async/portable/kit.ts";
import { reply, reset, scripted, URL } from "./script.ts";

const empty = (status) => () => new Response(null, { status });

test.onRealTime("in a total outage, 1,000 calls at once send 1,100 requests", async () => {
  const api = scripted([reset], { backoff: { base: 0 }, timeout: false });
  await Promise.all(range(1000).map(() => failure(api.fetch(URL))));
  equal(api.sent.length, 1100);
});

test("in a total outage, 1,000 calls in a row send 1,110 requests", async () => {
  const api = scripted([empty(503)]);
  for (const _ of range(1000)) await api.status();
  equal(api.sent.length, 1110);
});

test("however long things went well before an outage, 1,000 calls send under 1,200 requests", async () => {
  const budget = createRetryBudget();
  for (const _ of range(100_000)) budget.deposit();
  const api = scripted([empty(503)], { budget });
  for (const _ of range(1000)) await api.status();
  equal(api.sent.length, 1199);
});

test("clients that share a budget spend it together, and others have their own", async () => {
  const budget = createRetryBudget({ ratio: 0, reserve: 2 });
  const reasons = [];
  for (const options of [{ budget }, { budget }, {}, { budget: false }]) {
    const { reason, attempts } = await failure(scripted([reset], options).fetch(URL));
    reasons.push(`${reason} ${attempts}`);
  }
  equal(reasons, ["attempts 3", "budget 1", "attempts 3", "attempts 3"]);
});

test("concurrency limits attempts in flight, and waiting for a place is not part of an attempt's time", async () => {
  const api = scripted([() => after(100).then(reply(200))], { concurrency: 2, attemptTimeout: 150 });
  await Promise.all(range(5).map(() => api.status()));
  equal(api.each("at"), [0, 0, 100, 100, 200]);
});

test("a call that is backing off holds no place", async () => {
  const api = scripted([reset, reply(200)], { concurrency: 1 });
  await Promise.all([api.status(), api.status()]);
  equal(api.each("at"), [0, 0, 100]);
});

test("a call that is aborted in line, or finds the line full, sends nothing", async () => {
  const pool = createPool({ concurrency: 1, maxWaiting: 1 });
  const api = scripted([reply(200)], { concurrency: pool });
  const holder = pool.run(() => after(100));
  const errors = await Promise.all([
    failure(api.fetch(URL, { signal: abortAfter(10) })),
    failure(api.fetch(URL)),
  ]);
  await holder;
  equal([errors[0].message, errors[1].code, api.sent.length], ["stop", "queue-full", 0]);
});
