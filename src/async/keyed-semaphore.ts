/**
 * Places, handed out in order of arrival. A pool is one lane of many places, and a serial queue many lanes of one.
 *
 * A task that ends hands over its place and never starts the next, which on Workers has to run in its own
 * request. There, too, a request can vanish while it runs or waits, so those that wait sweep the lanes.
 */
import { EdgewardError } from "../support/errors.ts";
import { requiredFunction, wholeNumber } from "../support/options.ts";
import { abortable } from "./abortable.ts";
import { deriveSignal } from "./derive-signal.ts";
import { beat, type Pulse, waitForHandover } from "./shared-work.ts";
import { sweeper } from "./sweeper.ts";
import type { Task } from "./task.ts";

interface Ticket extends Pulse {
  key: string | undefined;
  /** False if it was swept away, and has to join again should it be alive after all. */
  handOver?(hasPlace: boolean): void;
}

interface Lane {
  running: number;
  waiting: Set<Ticket>;
}

export interface Lanes {
  run<Result>(key: string | undefined, task: Task<Result>, signal: AbortSignal | undefined): Promise<Result>;
  readonly running: number;
  readonly waiting: number;
}

export function createLanes(places: number, maxWaiting = 10_000, maxLanes = 1): Lanes {
  wholeNumber("maxWaiting", maxWaiting, 0, 100_000);
  const lanes = new Map<Ticket["key"], Lane>();
  const tickets = new Set<Ticket>();
  let running = 0;
  const sweep = sweeper(tickets, (stopped) => {
    leave(stopped);
    stopped.handOver?.(false);
  });

  function fill(lane: Lane): void {
    for (const next of lane.waiting) {
      if (lane.running >= places) break;
      lane.waiting.delete(next);
      lane.running++;
      running++;
      next.handOver?.(true);
    }
  }

  function join(ticket: Ticket): void {
    sweep();
    const lane = lanes.get(ticket.key) ?? { running: 0, waiting: new Set() };
    const isFull = lane.running
      ? lane.running >= places && tickets.size - running >= maxWaiting
      : lanes.size >= maxLanes;
    if (isFull) throw new EdgewardError("queue-full", "edgeward: there is no room for another task to wait");
    lanes.set(ticket.key, lane);
    tickets.add(ticket);
    lane.waiting.add(ticket);
    fill(lane);
  }

  function leave(ticket: Ticket): void {
    if (!tickets.delete(ticket)) return;
    const lane = lanes.get(ticket.key) as Lane;
    if (lane.waiting.delete(ticket)) return;
    lane.running--;
    running--;
    fill(lane);
    if (!lane.running) lanes.delete(ticket.key);
  }

  async function takeTurn<Result>(
    key: Ticket["key"],
    task: Task<Result>,
    signal: AbortSignal,
  ): Promise<Result> {
    const ticket: Ticket = { key, beats: 0 };
    const stopBeating = beat(ticket);
    const enlist = (handOver: (hasPlace: boolean) => void): void => {
      ticket.handOver = handOver;
      join(ticket);
    };
    try {
      while (!(await waitForHandover(enlist, sweep, signal)));
      signal.throwIfAborted();
      return await task({ signal, attempt: 1 });
    } finally {
      stopBeating();
      leave(ticket);
    }
  }

  return {
    async run(key, task, parent) {
      requiredFunction("task", task);
      const { signal, dispose } = deriveSignal(parent);
      // A caller that aborts leaves at once, but a task that has started keeps its place until it ends.
      return abortable(() => takeTurn(key, task, signal), signal).finally(dispose);
    },
    get running() {
      return running;
    },
    get waiting() {
      return tickets.size - running;
    },
  };
}
