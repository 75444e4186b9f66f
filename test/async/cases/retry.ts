import { RetryError, retry } from "edgeward/async";
import { abortAfter, elapsed, equal, fail, failure, never, refuses, same, test } from "../portable/kit.ts";

const steady = { backoff: { jitter: "none" }, random: () => 0 };
const broken = new Error("broken");
const busy = (retryAfterMs) => Object.assign(new Error("busy"), { retryAfterMs });
const summary = ({ code, reason, attempts }) => [code, reason, attempts, elapsed()];

test("retry backs off until the task succeeds, and reports each wait", async () => {
  const events = [];
  const onRetry = ({ attempt, delayMs, error }) => events.push([attempt, delayMs, error.message]);
  const result = await retry(({ attempt }) => (attempt < 3 ? Promise.reject(broken) : attempt), {
    ...steady,
    onRetry,
  });
  equal([result, elapsed(), ...events], [3, 300, [1, 100, "broken"], [2, 200, "broken"]]);
});

test("the final failure tells its cause and the number of attempts, with no wait after the last", async () => {
  const error = await failure(retry(fail(broken), { ...steady, maxAttempts: 4 }));
  equal([error instanceof RetryError, ...summary(error)], [true, "gave-up", "attempts", 4, 700]);
  same(error.cause, broken);
});

test("a fatal error is thrown as it is, at once", async () => {
  same(await failure(retry(fail(broken), { shouldRetry: async () => false })), broken);
  equal(elapsed(), 0);
});

test("retry starts no wait that would outlast its time", async () => {
  const error = await failure(retry(fail(broken), { ...steady, maxAttempts: 99, timeout: 500 }));
  equal(summary(error), ["gave-up", "time", 3, 300]);
});

test("an attempt that hangs is cut off and repeated, until the whole call's time ends", async () => {
  const error = await failure(retry(never, { ...steady, attemptTimeout: 200, timeout: 450 }));
  equal([...summary(error), error.cause.name], ["gave-up", "time", 2, 450, "TimeoutError"]);
});

test("a server's hint replaces the backoff, with jitter only on top", async () => {
  await failure(retry(fail(busy(5000)), { maxAttempts: 2, random: () => 0.5 }));
  equal(elapsed(), 5500);
  await failure(retry(fail(broken), { ...steady, maxAttempts: 2, retryAfter: () => 20 }));
  equal(elapsed(), 5520);
});

test("a hint that is too long ends the call, and one that is no number is ignored", async () => {
  equal(summary(await failure(retry(fail(busy(2 ** 31))))), ["gave-up", "retry-after", 1, 0]);
  equal(summary(await failure(retry(fail(busy(Number.NaN)), steady))), ["gave-up", "attempts", 3, 300]);
});

test("an abort during a backoff rejects at once, with no further attempt", async () => {
  let runs = 0;
  const signal = abortAfter(50);
  same(await failure(retry(() => ++runs && Promise.reject(broken), { ...steady, signal })), signal.reason);
  equal([runs, elapsed()], [1, 50]);
});

test("a backoff function is given the attempt and its last delay", async () => {
  await failure(retry(fail(broken), { backoff: (attempt, previousMs = 7) => attempt * previousMs }));
  equal(elapsed(), 21);
});

test("retry names a bad option", async () => {
  await refuses(retry(never, { retries: 3 }), /maxAttempts.*got "retries"/);
  await refuses(retry(never, { maxAttempts: 0 }), /maxAttempts must be a whole number .* got 0/);
  await refuses(retry(never, { backoff: 100 }), /backoff must be/);
  await refuses(retry(fail(broken), { backoff: () => 2 ** 31 }), /backoff's result/);
});
