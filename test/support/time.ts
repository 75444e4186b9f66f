import { setTimeout as realSleep } from "node:timers/promises";
import { afterEach, beforeEach, vi } from "vitest";

/** A whole day, so that fixed windows start here. */
export const START = Date.UTC(2026, 0, 1);

const pending = new Set();

/** Notes a store's calls, so that fake time can wait for the real ones. */
export function tracked(store) {
  const wrap = ([name, member]) => {
    if (typeof member !== "function" || name === "now" || name === "size") return [name, member];
    return [
      name,
      (...args) => {
        const call = member(...args);
        const forget = () => pending.delete(call);
        pending.add(call);
        call.then(forget, forget);
        return call;
      },
    ];
  };
  return Object.fromEntries(Object.entries(store).map(wrap));
}

/** Resolves once the store calls under way, and those that they lead to, have ended. */
export async function idle() {
  do {
    await Promise.allSettled(pending);
    await new Promise(setImmediate);
    await new Promise(setImmediate);
  } while (pending.size > 0);
}

export function useFakeTime() {
  beforeEach(() => {
    const toFake = ["setTimeout", "clearTimeout", "setInterval", "clearInterval", "Date", "performance"];
    vi.useFakeTimers({ now: START, toFake });
  });
  afterEach(() => vi.useRealTimers());
}

/** Moves fake time on in steps, letting the store catch up after each. */
export async function advance(ms, stepMs = 250) {
  await idle();
  for (let left = ms; left > 0; left -= stepMs) {
    await vi.advanceTimersByTimeAsync(Math.min(left, stepMs));
    await idle();
  }
}

/** Moves the date and no timer, which is what a stalled process sees. */
export function skip(ms) {
  vi.setSystemTime(Date.now() + ms);
}

/** Polls on real time, whatever is faked. The test's own timeout bounds it. */
export async function until(condition) {
  for (let polls = 0; polls < 10_000; polls++) {
    const value = await condition();
    if (value) return value;
    await realSleep(2);
  }
  throw new Error(`never happened: ${condition}`);
}

/** A point where work waits. `reached` tells that it has got there, and `open()` lets it on. */
export function gate() {
  const settle = {};
  const promise = (name) => new Promise((resolve) => Object.assign(settle, { [name]: resolve }));
  const [opened, reached] = [promise("open"), promise("arrive")];
  const pass = () => {
    settle.arrive();
    return opened;
  };
  return { open: settle.open, reached, pass };
}
