/**
 * What it takes to wait for another request's work on Workers.
 *
 * workerd kills a request that awaits another's promise with no timer of its own, and drops a finished
 * request's work without running its `finally`. So each waiter holds a timer, each worker beats a pulse from
 * its own request, and a pulse that stops tells the waiters that nobody is coming. Elsewhere none of this runs.
 */
import { ignore } from "../support/errors.ts";
import { onWorkers } from "../support/runtime.ts";
import { onAbort } from "./abort.ts";

const TICK_MS = 250;
const MISSED_BEATS = 8;

export interface Pulse {
  beats: number;
}

function everyTick(action: () => void): () => void {
  if (!onWorkers()) return ignore;
  const timer = setInterval(action, TICK_MS);
  return () => clearInterval(timer);
}

/** Shows that this request is alive, until the returned function is called. */
export function beat(pulse: Pulse): () => void {
  return everyTick(() => pulse.beats++);
}

/**
 * Gives a test, to be made on each tick, of whether a pulse has stopped. It counts ticks rather than time,
 * so that a stalled isolate does not look like a dead request.
 */
export function watchPulses(): (pulse: Pulse) => boolean {
  const seen = new WeakMap<Pulse, [beats: number, missed: number]>();
  return (pulse) => {
    const [beats, missed = 0] = seen.get(pulse) ?? [];
    seen.set(pulse, [pulse.beats, beats === pulse.beats ? missed + 1 : 0]);
    return beats === pulse.beats && missed >= MISSED_BEATS;
  };
}

/**
 * Waits to be handed a value. The promise is this request's own, so that what follows it runs in this
 * request whichever one resolves it.
 */
export async function waitForHandover<Value>(
  enlist: (handOver: (value: Value) => void) => void,
  onTick: () => void,
  signal: AbortSignal | undefined,
): Promise<Value> {
  let unsubscribe = ignore;
  const stopTicking = everyTick(onTick);
  try {
    return await new Promise<Value>((resolve, reject) => {
      unsubscribe = onAbort(signal, reject);
      enlist(resolve);
    });
  } finally {
    unsubscribe();
    stopTicking();
  }
}
