/** What the adapters' job drivers share. They import only types from the queue, which stays out of bundles. */
import type { Queue } from "../../src/jobs/types.ts";
import { invalid } from "../../src/support/options.ts";

/** As much of a queue as a driver uses. */
export type DrivenQueue<Env = unknown> = Pick<
  Queue<unknown, unknown, Env>,
  "name" | "hasHandler" | "drain" | "work" | "bind" | "onEnqueue"
>;

const MAX_QUEUES = 32;

export function checkQueues<Env>(queues: readonly DrivenQueue<Env>[] = []): readonly DrivenQueue<Env>[] {
  const fits =
    Array.isArray(queues) &&
    queues.length <= MAX_QUEUES &&
    queues.every((queue) => typeof queue?.drain === "function");
  return fits
    ? [...queues]
    : invalid("queues", `a list of at most ${MAX_QUEUES} queues from createQueue`, queues);
}

/** For a drain that nobody awaits. The queue has reported an outage already, and the next drain tries again. */
export function logDrainFailure(error: unknown): void {
  if ((error as { code?: unknown } | undefined)?.code !== "store-unavailable")
    console.error("edgeward: a queue could not be drained", error);
}
