import { backoff, sleep, withTimeout } from "edgeward/async";
import {
  abortAfter,
  after,
  elapsed,
  equal,
  fail,
  failure,
  never,
  range,
  refuses,
  same,
  test,
} from "../portable/kit.ts";

const delays = (count, options) =>
  range(count).map((index) => backoff({ base: 100, cap: 2000, ...options })(index + 1));

test("backoff without jitter doubles up to its cap", () => {
  equal(delays(7, { jitter: "none" }), [100, 200, 400, 800, 1600, 2000, 2000]);
});

test("each kind of jitter spreads a delay over its own range, and full is the default", () => {
  const random = () => 0.5;
  equal(delays(3, { random }), [50, 100, 200]);
  equal(delays(3, { random, jitter: "equal" }), [75, 150, 300]);
  equal(delays(3, { random, jitter: "additive" }), [150, 250, 450]);
  equal(backoff({ random, jitter: "decorrelated" })(2, 300), 500);
});

test("attempt 1,100 waits for the cap, not for NaN", () => {
  equal(backoff({ cap: 2000, jitter: "none" })(1100), 2000);
  equal(backoff({ base: 0 })(1100), 0);
});

test("a delay of 2^31 ms or more is refused, and never fires at once", async () => {
  await refuses(sleep(2 ** 31), /duration must be .* got 2147483648/);
  await refuses(withTimeout(never, 2 ** 31), /duration/);
  await refuses(() => backoff({ cap: 2 ** 31 }), /backoff.cap/);
  await sleep("24d");
  equal(elapsed(), 24 * 86_400_000);
});

test("an aborted sleep rejects at once with the reason", async () => {
  const signal = abortAfter(10);
  same(await failure(sleep("1h", { signal })), signal.reason);
  same(await failure(sleep("1h", { signal })), signal.reason);
  equal(elapsed(), 10);
});

test("withTimeout gives the result of work that ends in time, and leaves its signal alone", async () => {
  const signal = await withTimeout(({ signal }) => after(99, signal), 100);
  await after(100);
  equal(signal.aborted, false);
});

test("a timeout aborts the work as well as the wait, and its late failure goes nowhere", async () => {
  const seen = [];
  const error = await failure(
    withTimeout(({ signal }) => seen.push(signal) && after(200).then(fail(new Error("late"))), 100),
  );
  equal([error.name, error.code, elapsed()], ["TimeoutError", "timeout", 100]);
  same(seen[0].reason, error);
  await after(200);
});

test("a fallback stands in for a timeout, but not for a failure, a cancellation or an outer timeout", async () => {
  equal(await withTimeout(never, 10, { fallback: "cached" }), "cached");
  equal(await withTimeout(never, 10, { fallback: undefined }), undefined);
  const error = new Error("broken");
  same(await failure(withTimeout(fail(error), 10, { fallback: 1 })), error);
  const signal = abortAfter(5);
  same(await failure(withTimeout(never, 10, { signal, fallback: 1 })), signal.reason);
  const inner = [];
  await failure(
    withTimeout(({ signal }) => (inner[0] = withTimeout(never, 50, { signal, fallback: 1 })), 10),
  );
  equal((await failure(inner[0])).code, "timeout");
});

test("withTimeout starts nothing under an aborted signal, and names a bad argument", async () => {
  let runs = 0;
  equal(await failure(withTimeout(() => runs++, 10, { signal: AbortSignal.abort("gone") })), "gone");
  equal(runs, 0);
  await refuses(withTimeout(Promise.resolve(), 10), /task must be a function, got a promise/);
  await refuses(withTimeout(never, 10, { signal: new AbortController() }), /signal must be an AbortSignal/);
});

test("decorrelated waits grow for a caller that does not pass the last one", () => {
  equal(delays(4, { random: () => 1, jitter: "decorrelated" }), [300, 300, 600, 1200]);
});

test("a sleep refuses a signal that it would not obey, and leaves no timer to fail later", async () => {
  await refuses(sleep(5, { signal: new AbortController() }), /signal must be an AbortSignal/);
  await refuses(sleep(5, new AbortController().signal), /sleep's options/);
  await sleep(10);
});
