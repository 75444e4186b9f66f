import {
  createPool,
  createSerialQueue,
  forEachChunked,
  latestOnly,
  mapConcurrent,
  retry,
  singleFlight,
  sleep,
  withTimeout,
} from "edgeward/async";
import {
  abortAfter,
  after,
  equal,
  fail,
  failure,
  never,
  range,
  refuses,
  same,
  test,
  watchedSignal,
} from "../portable/kit.ts";

test("a new call aborts the one before, whose late result is never delivered", async () => {
  const signals = [];
  const search = latestOnly((ms, { signal }) => signals.push(signal) && after(ms, ms));
  const [stale, fresh] = await Promise.all([failure(search(5)), search(10)]);
  equal([stale.name, stale.code, fresh], ["AbortError", "superseded", 10]);
  await search(1);
  equal(
    signals.map((signal) => signal.aborted),
    [true, false, false],
  );
});

test("a result that is ready but not yet delivered is stale too", async () => {
  for (const microtasks of range(3)) {
    const echo = latestOnly((input) => input);
    const first = failure(echo("old"));
    for (const _ of range(Math.min(microtasks, 2))) await undefined;
    equal([await echo("new"), (await first).code], ["new", "superseded"]);
  }
});

test("the latest call can be cancelled by its own signal", async () => {
  const signal = abortAfter(5);
  same(await failure(latestOnly(never)(1, { signal })), signal.reason);
});

test("concurrent calls with one key share one run, and nothing is cached after it", async () => {
  const share = singleFlight();
  let runs = 0;
  const load = (key) => share(key, () => after(10, ++runs));
  equal(await Promise.all(["a", "a", "b"].map(load)), [1, 1, 2]);
  equal(await load("a"), 3);
});

test("a shared failure reaches every caller, and the next call runs afresh", async () => {
  const share = singleFlight();
  equal(await Promise.all([failure(share("a", fail("broken"))), failure(share("a", never))]), [
    "broken",
    "broken",
  ]);
  equal(await share("a", () => 1), 1);
});

test("a shared run is aborted only once every caller has left", async () => {
  const share = singleFlight();
  const signals = [];
  const task = ({ signal }) => signals.push(signal) && sleep("1h", { signal });
  const [first, second] = [10, 20].map((ms) => failure(share("a", task, { signal: abortAfter(ms) })));
  await first;
  equal(signals[0].aborted, false);
  await second;
  equal([signals.length, signals[0].aborted], [1, true]);
});

test("no helper leaves a listener on a long-lived signal, whether it succeeds or fails", async () => {
  const { signal, listeners } = watchedSignal();
  for (const task of [() => after(1), fail("broken")]) {
    await Promise.allSettled([
      sleep(1, { signal }),
      retry(task, { signal, timeout: "1m", attemptTimeout: "1s" }),
      withTimeout(task, "1m", { signal }),
      withTimeout(never, 1, { signal }),
      createPool({ concurrency: 1 }).run(task, { signal }),
      createSerialQueue().run(task, { signal }),
      mapConcurrent([1], task, { concurrency: 1, signal }),
      forEachChunked([1], task, { signal, now: () => 0 }),
      latestOnly(task)(1, { signal }),
      singleFlight()("a", task, { signal }),
    ]);
    equal(listeners.size, 0);
  }
});

test("any number of calls share one listener on a signal, and all that are still waiting hear its abort", async () => {
  const start = (signal) =>
    range(12).flatMap(() => [
      sleep(10, { signal }),
      retry(() => after(10), { signal }),
      withTimeout(() => after(10), "1m", { signal }),
      createPool({ concurrency: 1 }).run(() => after(10), { signal }),
      createSerialQueue().run(() => after(10), { signal }),
      mapConcurrent([1], () => after(10), { concurrency: 1, signal }),
      forEachChunked([1], () => after(10), { signal, now: () => 0 }),
      latestOnly(() => after(10))(1, { signal }),
      singleFlight()("a", () => after(10), { signal }),
    ]);
  const watched = watchedSignal();
  const calls = start(watched.signal);
  equal(watched.listeners.size, 1);
  await Promise.all(calls);
  equal(watched.listeners.size, 0);

  const signal = abortAfter(5);
  // One of them ends before the abort, which must leave the others listening.
  const [, ...errors] = await Promise.all([sleep(1, { signal }), ...start(signal).map(failure)]);
  for (const error of errors) same(error, signal.reason);
  await after(10);
});

test("callers whose key is missing do not share a run, and a number is a key", async () => {
  const share = singleFlight();
  for (const key of [undefined, null, Number.NaN, {}]) await refuses(share(key, never), /key must be/);
  await refuses(share("a", never, { timeout: 5 }), /got "timeout"/);
  equal(await Promise.all([share(7, () => after(1, "one")), share("7", never)]), ["one", "one"]);
});
