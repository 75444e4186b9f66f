/**
 * A first-in, first-out semaphore for each key. A pool has one key with many permits, and a serial queue has many
 * keys with one permit each.
 *
 * A task that ends hands over its permit and never starts the next task, which on Workers has to run in its own
 * request. A request there can also vanish while it runs or waits, so waiters remove those whose heartbeat has stopped.
 */
import { EdgewardError } from "../support/errors.ts";
import { requiredFunction, wholeNumber } from "../support/options.ts";
import { abortable } from "./abortable.ts";
import { deriveSignal } from "./derive-signal.ts";
import { type Heartbeat, startHeartbeat, waitForHandover } from "./shared-work.ts";
import { createSweeper } from "./sweeper.ts";
import type { Task } from "./task.ts";

/** One task's hold on a permit, or its wait for one. */
interface Acquisition extends Heartbeat {
  key: string | undefined;
  /** Ends the wait. `hasPermit` is false if the waiter was taken for dead, and has to queue again. */
  handOver?(hasPermit: boolean): void;
}

interface KeyQueue {
  running: number;
  waiting: Set<Acquisition>;
}

export interface KeyedSemaphore {
  run<Result>(key: string | undefined, task: Task<Result>, signal: AbortSignal | undefined): Promise<Result>;
  readonly running: number;
  readonly waiting: number;
}

export function createKeyedSemaphore(
  permitsPerKey: number,
  maxWaiting = 10_000,
  maxKeys = 1,
): KeyedSemaphore {
  wholeNumber("maxWaiting", maxWaiting, 0, 100_000);
  const queues = new Map<Acquisition["key"], KeyQueue>();
  const acquisitions = new Set<Acquisition>();
  let running = 0;
  const sweep = createSweeper(acquisitions, (stopped) => {
    release(stopped);
    stopped.handOver?.(false);
  });

  function grantPermits(queue: KeyQueue): void {
    for (const next of queue.waiting) {
      if (queue.running >= permitsPerKey) break;
      queue.waiting.delete(next);
      queue.running++;
      running++;
      next.handOver?.(true);
    }
  }

  function acquire(acquisition: Acquisition): void {
    sweep();
    const queue = queues.get(acquisition.key) ?? { running: 0, waiting: new Set() };
    const isFull = queue.running
      ? queue.running >= permitsPerKey && acquisitions.size - running >= maxWaiting
      : queues.size >= maxKeys;
    if (isFull) throw new EdgewardError("queue-full", "edgeward: there is no room for another task to wait");
    queues.set(acquisition.key, queue);
    acquisitions.add(acquisition);
    queue.waiting.add(acquisition);
    grantPermits(queue);
  }

  function release(acquisition: Acquisition): void {
    if (!acquisitions.delete(acquisition)) return;
    const queue = queues.get(acquisition.key) as KeyQueue;
    if (queue.waiting.delete(acquisition)) return;
    queue.running--;
    running--;
    grantPermits(queue);
    if (!queue.running) queues.delete(acquisition.key);
  }

  async function runWithPermit<Result>(
    key: Acquisition["key"],
    task: Task<Result>,
    signal: AbortSignal,
  ): Promise<Result> {
    const acquisition: Acquisition = { key, beats: 0 };
    const stopHeartbeat = startHeartbeat(acquisition);
    const register = (handOver: (hasPermit: boolean) => void): void => {
      acquisition.handOver = handOver;
      acquire(acquisition);
    };
    try {
      while (!(await waitForHandover(register, sweep, signal)));
      signal.throwIfAborted();
      return await task({ signal, attempt: 1 });
    } finally {
      stopHeartbeat();
      release(acquisition);
    }
  }

  return {
    async run(key, task, parent) {
      requiredFunction("task", task);
      const { signal, dispose } = deriveSignal(parent);
      // A caller that aborts leaves at once, but a task that has started keeps its permit until it ends.
      return abortable(() => runWithPermit(key, task, signal), signal).finally(dispose);
    },
    get running() {
      return running;
    },
    get waiting() {
      return acquisitions.size - running;
    },
  };
}
