import { toClock } from "../../stores/clock.ts";
import { checkPrefix } from "../../stores/keys.ts";
import { checkNames, wholeNumber } from "../../support/options.ts";
import type { JobStore } from "../store.ts";
import { MemoryQueue } from "./queue.ts";

export interface MemoryJobStoreOptions {
  /** The clock, in epoch milliseconds. Default `Date.now`. */
  now?: (() => number) | undefined;
  /** Goes into job ids, as with `redisJobStore`. Default `"edgeward"`. */
  prefix?: string | undefined;
  /** Once a queue's stored results reach this size, it fails to enqueue. Default 128 MiB. */
  maxBytes?: number | undefined;
}

/** Queues for one process: tests, and work that may be lost on a restart. It starts no timers. */
export function memoryJobStore(options: MemoryJobStoreOptions = {}): JobStore {
  checkNames("memoryJobStore's options", options, ["now", "prefix", "maxBytes"]);
  const now = toClock(options.now);
  const maxBytes = wholeNumber("maxBytes", options.maxBytes ?? 128 * 2 ** 20);
  const queues = new Map<string, MemoryQueue>();

  function open(name: string): MemoryQueue {
    const queue = queues.get(name) ?? new MemoryQueue(maxBytes);
    queues.set(name, queue);
    return queue;
  }

  return {
    prefix: checkPrefix(options.prefix),
    now,
    enqueue: async (name, job) => open(name).enqueue(job, now()),
    claim: async (name, request) => open(name).claim(request, now()),
    renew: async (name, attempt, leaseMs) => open(name).renew(attempt, leaseMs, now()),
    settle: async (name, attempt, outcome) => open(name).settle(attempt, outcome, now()),
    inspect: async (name, id) => open(name).inspect(id, now()),
    counts: async (name) => open(name).counts(now()),
    listDead: async (name, offset, limit) => open(name).listDead(offset, limit),
    redrive: async (name, id, token) => open(name).redrive(id, token, now()),
  };
}
