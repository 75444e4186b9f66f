/**
 * Fake time for the cases that run on Deno and workerd too, where vitest and its timers cannot be loaded. It jumps
 * to the next timer whenever there is nothing else to do. This file must import nothing from Node or vitest.
 */

/** Where all fake time starts. It is a whole day, so that fixed windows start here too. */
export const START = Date.UTC(2026, 0, 1);

const real = { setTimeout, clearTimeout, setInterval, clearInterval };
const realNow = Date.now;
const schedule = globalThis.setImmediate ?? real.setTimeout;
const turn = () => new Promise((resolve) => schedule(resolve));

export const elapsed = () => Date.now() - START;

/** Runs `body` on fake time, and fails if it hangs or leaves a timer behind. */
export async function onPortableTime(body) {
  const timers = new Map();
  let [now, ids] = [START, 0];
  const set =
    (repeats) =>
    (action, ms = 0) => {
      // As real timers do.
      const delay = ms < 2 ** 31 ? ms : 1;
      timers.set(--ids, { action, at: now + delay, every: repeats && delay });
      return ids;
    };
  const clear = (id) =>
    void (timers.delete(id) || (!(id < 0) && id && real.clearTimeout.call(globalThis, id)));
  Object.assign(globalThis, {
    setTimeout: set(false),
    setInterval: set(true),
    clearTimeout: clear,
    clearInterval: clear,
  });
  Date.now = () => now;

  function fireNext() {
    const [id, timer] = [...timers].reduce((first, other) => (other[1].at < first[1].at ? other : first));
    now = timer.at;
    if (timer.every) timer.at += timer.every;
    else timers.delete(id);
    timer.action();
  }

  try {
    let hasEnded = false;
    const result = body().finally(() => (hasEnded = true));
    result.catch(() => {});
    for (let turns = 0; !hasEnded; turns++) {
      if (turns > 5000) throw new Error(`still waiting at ${elapsed()} ms`);
      await turn();
      if (!hasEnded && timers.size > 0) fireNext();
    }
    await result;
    await turn();
    if (timers.size > 0) throw new Error(`${timers.size} timers were left behind`);
  } finally {
    Object.assign(globalThis, real);
    Date.now = realNow;
  }
}
