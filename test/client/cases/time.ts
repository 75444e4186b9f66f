import { createGuard } from "edgeward";
import {
  abortAfter,
  after,
  elapsed,
  equal,
  failure,
  never,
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

for (const value of ["soon", "-5", "1.5", "0"]) {
  test(`Retry-After "${value}" gives the normal backoff`, async () => {
    const api = scripted([wait(503, value), reply(200)]);
    equal([await api.status(), api.each("at")], [200, [0, 100]]);
  });
}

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
