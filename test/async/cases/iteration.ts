import { forEachChunked, mapConcurrent, sleep } from "edgeward/async";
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

function endless() {
  const source = {
    taken: 0,
    isClosed: false,
    *[Symbol.iterator]() {
      try {
        for (;;) yield source.taken++;
      } finally {
        source.isClosed = true;
      }
    },
  };
  return source;
}

test("mapConcurrent gives a freed worker the next item at once, and results in input order", async () => {
  const ended = [];
  const mapper = (ms, { index }) => after(ms).then(() => ended.push(index + 1) && ms);
  equal(await mapConcurrent([300, 100, 150, 100], mapper, { concurrency: 2 }), [300, 100, 150, 100]);
  equal([ended, elapsed()], [[2, 3, 1, 4], 350]);
  equal(await mapConcurrent([], mapper, { concurrency: 2 }), []);
});

test("mapConcurrent takes from an async source only when a worker is free", async () => {
  const takenAt = [];
  async function* source() {
    for (const item of range(5)) yield takenAt.push(elapsed()) && item;
  }
  equal(await mapConcurrent(source(), (item) => after(10, item * 2), { concurrency: 2 }), [0, 2, 4, 6, 8]);
  equal(takenAt, [0, 0, 10, 10, 20]);
});

test("the first failure aborts the other items, takes no more and closes the source", async () => {
  const [source, error, signals] = [endless(), new Error("broken"), []];
  const mapper = (item, { signal }) =>
    item === 1 ? after(10).then(fail(error)) : signals.push(signal) && sleep("1h", { signal });
  same(await failure(mapConcurrent(source, mapper, { concurrency: 20 })), error);
  await after(1);
  equal(
    [source.taken, source.isClosed, signals.every((signal) => signal.reason === error)],
    [20, true, true],
  );
});

test("an abort ends mapConcurrent even while its source or its last item hangs", async () => {
  const stuck = { [Symbol.asyncIterator]: () => ({ next: never }) };
  for (const items of [stuck, [1]]) {
    const signal = abortAfter(10);
    same(await failure(mapConcurrent(items, never, { concurrency: 2, signal })), signal.reason);
  }
});

test("mapConcurrent refuses promises as items, and what is not iterable", async () => {
  await refuses(mapConcurrent([Promise.resolve()], never, { concurrency: 1 }), /each item .* got a promise/);
  await refuses(mapConcurrent(null, never, { concurrency: 1 }), /items must be an iterable/);
});

test.onRealTime("forEachChunked lets a timer run, which can stop it", async () => {
  const [source, signal] = [endless(), abortAfter(1)];
  const visit = (item) => equal(item < 5_000_000, true);
  same(await failure(forEachChunked(source, visit, { signal })), signal.reason);
});

test.onRealTime("a chunk ends at its size or at its time, whichever comes first", async () => {
  async function chunks(options) {
    const sizes = [];
    let isOpen = false;
    const visit = () => {
      if (!isOpen) sizes.push(0) && queueMicrotask(() => (isOpen = false));
      isOpen = true;
      sizes[sizes.length - 1]++;
    };
    const msPerItem = () => sizes.reduce((sum, size) => sum + size, 0);
    await forEachChunked(range(7), visit, { now: msPerItem, ...options });
    return sizes;
  }
  equal(await chunks({ chunkSize: 3 }), [3, 3, 1]);
  equal(await chunks({ chunkTime: 2 }), [2, 2, 2, 1]);
});

test("forEachChunked awaits each callback, and stops at a failure", async () => {
  const [source, seen] = [endless(), []];
  const visit = (_, { index }) =>
    after(10).then(() => (index < 2 ? seen.push(elapsed()) : Promise.reject("broken")));
  equal(await failure(forEachChunked(source, visit, { now: () => 0 })), "broken");
  equal([seen, source.isClosed], [[10, 20], true]);
});
