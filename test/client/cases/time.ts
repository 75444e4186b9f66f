import { createGuard } from "edgeward";
import {
  abortAfter,
  after,
  elapsed,
  equal,
  failure,
  never,
  range,
  START,
  same,
  test,
  watchedSignal,
} from "../../async/portable/kit.ts";
import { reply, reset, scripted, stalling, URL, wait } from "./script.ts";

for (const value of [
  "5",
  "Thu, 01 Jan 2026 00:00:05 GMT",
  "Thursday, 01-Jan-26 00:00:05 GMT",
  "Thu Jan  1 00:00:05 2026",
]) {
  test(`Retry-After "${value}" is a floor with jitter on top`, async () => {
    const api = scripted([wait(429, value), reply(200)], { random: () => 0.5 });
    equal([await api.status(), api.each("at")], [200, [0, 5500]]);
  });
}

for (const value of ["soon", "-5", "1.", "1e3", "0", "0.0"]) {
  test(`Retry-After "${value}" gives the normal backoff`, async () => {
    const api = scripted([wait(503, value), reply(200)]);
    equal([await api.status(), api.each("at")], [200, [0, 100]]);
  });
}

for (const [value, waitMs] of [
  ["1.997", 2000],
  ["1.5", 2000],
  ["3.0", 3000],
  ["0.001", 1000],
]) {
  test(`Retry-After "${value}" is rounded up to whole seconds`, async () => {
    const api = scripted([wait(429, value), reply(200)]);
    equal([await api.status(), api.each("at")], [200, [0, waitMs]]);
  });
}

const httpDate = (offsetMs) => new Date(START + offsetMs).toUTCString();

for (const [clock, serverOffsetMs] of [
  ["fast", -300_000],
  ["slow", 300_000],
]) {
  test(`a Retry-After date counts from the response's Date, when the client's clock is ${clock}`, async () => {
    const headers = { date: httpDate(serverOffsetMs), "retry-after": httpDate(serverOffsetMs + 2000) };
    const api = scripted([reply(503, headers), reply(200)]);
    equal([await api.status(), api.each("at")], [200, [0, 2000]]);
  });
}

test("a Retry-After date counts from the client's clock when Date is malformed", async () => {
  const api = scripted([reply(503, { date: "5", "retry-after": httpDate(2000) }), reply(200)]);
  equal([await api.status(), api.each("at")], [200, [0, 2000]]);
});

test("25 calls at once put one listener on their signal, and its abort ends them all", async () => {
  const watched = watchedSignal();
  const api = scripted([() => after(10).then(reply(200))]);
  const calls = range(25).map(() => api.status({ signal: watched.signal }));
  await after(5);
  equal(watched.listeners.size, 1);
  equal([await Promise.all(calls), watched.listeners.size], [range(25).map(() => 200), 0]);

  const signal = abortAfter(10);
  const errors = await Promise.all(range(25).map(() => failure(scripted([never]).fetch(URL, { signal }))));
  for (const error of errors) same(error, signal.reason);
});

test("a Retry-After beyond the time left or maxRetryAfter returns the response at once", async () => {
  for (const [value, options] of [
    ["6", { timeout: "5s" }],
    ["6", { maxRetryAfter: "5s" }],
    ["99999999999", { timeout: false }],
  ]) {
    equal([await scripted([wait(429, value), reset], options).status(), elapsed()], [429, 0]);
  }
});

test("jitter never pushes a Retry-After that fits past the deadline", async () => {
  equal(await scripted([wait(429, "5"), reply(200)], { timeout: 5100, random: () => 0.99 }).status(), 200);
});

test("an attempt that times out is aborted and retried, until the total ends the call", async () => {
  const api = scripted([never], { attemptTimeout: 200, timeout: 450 });
  const error = await failure(api.fetch(URL));
  equal([error.name, elapsed(), api.each("at")], ["TimeoutError", 450, [0, 300]]);
  equal(
    api.each("signal").map((signal) => signal.aborted),
    [true, true],
  );
});

test("when the headers arrive and the body stalls, the total timeout still fires", async () => {
  const stalled = stalling(200);
  const response = await scripted([stalled], { timeout: 500, attemptTimeout: 100 }).fetch(URL);
  equal([(await failure(response.text())).name, elapsed(), stalled.cancelled], ["TimeoutError", 500, 1]);
});

test("a problem body that stalls counts as an attempt that timed out", async () => {
  const stalled = stalling(500, { "content-type": "application/problem+json" });
  equal(await scripted([stalled, reply(200)], { attemptTimeout: 100 }).status(), 200);
});

test("the caller's abort reaches a body that is being read", async () => {
  const signal = abortAfter(50);
  const response = await scripted([stalling(200)]).fetch(URL, { signal });
  equal([(await failure(response.text())).message, elapsed()], ["stop", 50]);
});

test("a short body that came in time can be read after the timeout", async () => {
  const response = await scripted([reply(200)], { timeout: 100 }).fetch(URL);
  await after(200);
  equal(await response.text(), "200");
});

test("an abort during a backoff rejects at once, with no further call", async () => {
  const [api, signal] = [scripted([reset]), abortAfter(50)];
  same(await failure(api.fetch(new Request(URL, { signal }))), signal.reason);
  same(await failure(api.fetch(URL, { signal })), signal.reason);
  equal([elapsed(), api.sent.length], [50, 1]);
});

test("the guard's signal ends a handler's upstream call with its request", async () => {
  const api = scripted([never]);
  const guard = createGuard({ timeout: 100 });
  const response = await guard(new Request(URL), (_, { signal }) => api.fetch(URL, { signal }));
  await after(1000);
  equal([response.status, api.each("signal").map((signal) => signal.aborted)], [504, [true]]);
});

test("a call lets go of its signal and its timer, whether its body is read, ignored, cancelled or broken", async () => {
  const { signal, listeners } = watchedSignal();
  const broken = () =>
    new Response(new ReadableStream({ pull: (controller) => controller.error(new Error("cut")) }));
  const call = (answer) => scripted([answer], { concurrency: 1 }).fetch(URL, { signal });
  await (await call(reply(200))).text();
  await call(reply(200));
  await (await call(stalling(200))).body.cancel();
  await failure((await call(broken)).text());
  await failure(call(reset));
  equal(listeners.size, 0);
});
