/**
 * What it takes to wait for another request's work on Workers.
 *
 * workerd kills a request that awaits another's promise with no timer of its own, and drops a finished
 * request's work without running its `finally`. So each waiter holds a timer, each task keeps a heartbeat going
 * in its own request, and a heartbeat that stops tells the waiters that the task is gone. Elsewhere none of this runs.
 */
import { ignore } from "../support/errors.ts";
import { onWorkers } from "../support/runtime.ts";
import { onAbort } from "./abort.ts";

const TICK_MS = 250;
const MISSED_BEATS = 8;

export interface Heartbeat {
  beats: number;
}

function everyTick(action: () => void): () => void {
  if (!onWorkers()) return ignore;
  const timer = setInterval(action, TICK_MS);
  return () => clearInterval(timer);
}

/** Shows that this request is alive, until the returned function is called. */
export function startHeartbeat(heartbeat: Heartbeat): () => void {
  return everyTick(() => heartbeat.beats++);
}

/**
 * Returns a function, to be called on each tick, that tells whether a heartbeat has stopped. It counts ticks rather
 * than time, so that a stalled isolate does not look like a dead request.
 */
export function createHeartbeatMonitor(): (heartbeat: Heartbeat) => boolean {
  const seen = new WeakMap<Heartbeat, [beats: number, missed: number]>();
  return (heartbeat) => {
    const [beats, missed = 0] = seen.get(heartbeat) ?? [];
    seen.set(heartbeat, [heartbeat.beats, beats === heartbeat.beats ? missed + 1 : 0]);
    return beats === heartbeat.beats && missed >= MISSED_BEATS;
  };
}

/**
 * Waits to be handed a value. The promise is this request's own, so that what follows it runs in this
 * request whichever one resolves it.
 */
export async function waitForHandover<Value>(
  register: (handOver: (value: Value) => void) => void,
  onTick: () => void,
  signal: AbortSignal | undefined,
): Promise<Value> {
  let unsubscribe = ignore;
  const stopTicking = everyTick(onTick);
  try {
    return await new Promise<Value>((resolve, reject) => {
      unsubscribe = onAbort(signal, reject);
      register(resolve);
    });
  } finally {
    unsubscribe();
    stopTicking();
  }
}
