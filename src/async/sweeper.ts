import { onWorkers } from "../support/runtime.ts";
import { type Pulse, watchPulses } from "./shared-work.ts";

/** A little under a tick, so that one waiter's every tick counts. */
const MIN_GAP_MS = 240;

/**
 * Gives a function that looks for stopped pulses. However many requests call it, it looks about once a tick,
 * so a long line costs linear time and the dead in it are all found together.
 */
export function sweeper<Item extends Pulse>(items: Set<Item>, onStopped: (item: Item) => void): () => void {
  const hasStopped = watchPulses();
  let sweptAt = 0;
  return () => {
    if (!onWorkers() || Date.now() - sweptAt < MIN_GAP_MS) return;
    sweptAt = Date.now();
    for (const item of items) if (hasStopped(item)) onStopped(item);
  };
}
