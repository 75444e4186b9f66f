import { onWorkers } from "../support/runtime.ts";
import { createHeartbeatMonitor, type Heartbeat } from "./shared-work.ts";

/** A little under a tick, so that one waiter's every tick counts. */
const MIN_GAP_MS = 240;

/**
 * Returns a function that looks for stopped heartbeats. However many requests call it, it looks about once a tick,
 * so a long queue costs linear time, and its dead entries are all found together.
 */
export function createSweeper<Item extends Heartbeat>(
  items: Set<Item>,
  onStopped: (item: Item) => void,
): () => void {
  const hasStopped = createHeartbeatMonitor();
  let sweptAt = 0;
  return () => {
    if (!onWorkers() || Date.now() - sweptAt < MIN_GAP_MS) return;
    sweptAt = Date.now();
    for (const item of items) if (hasStopped(item)) onStopped(item);
  };
}
