/** Runs a queue on an instance that may be stopped when idle: no polling, only drains when there is a reason. */
import { nextTurn } from "../../src/support/runtime.ts";
import { type DrivenQueue, logDrainFailure } from "../shared/queues.ts";

/** `Deno.cron`. */
export type Cron = (
  name: string,
  schedule: string,
  options: { signal: AbortSignal },
  handler: () => Promise<void>,
) => unknown;

const MINUTE_MS = 60_000;

/** Drains after an enqueue, when a retry or a delay is due, and each minute. Returns a function that stops it. */
export function driveQueue(queue: DrivenQueue, cron: Cron | undefined): () => Promise<void> {
  const stopping = new AbortController();
  const { signal } = stopping;
  let draining: Promise<void> | undefined;
  let isDrainRequested = false;
  let timer: ReturnType<typeof setTimeout> | undefined;

  async function drainWhileRequested(): Promise<void> {
    let nextInMs = Infinity;
    clearTimeout(timer);
    do {
      // With a store in memory, the job would otherwise run before its 202 is sent.
      await new Promise<void>(nextTurn);
      isDrainRequested = false;
      const report = await queue.drain({ signal }).catch(logDrainFailure);
      nextInMs = report?.nextInMs ?? Infinity;
    } while (isDrainRequested && !signal.aborted);
    draining = undefined;
    if (!signal.aborted && nextInMs < MINUTE_MS) timer = setTimeout(drain, nextInMs);
  }

  function drain(): Promise<void> {
    isDrainRequested = true;
    draining ??= drainWhileRequested();
    return draining;
  }

  // Only a cron wakes an instance that has been stopped. Self-hosted, it needs a flag, and a timer will do.
  cron?.(`edgeward ${queue.name}`, "* * * * *", { signal }, drain);
  const interval = cron ? undefined : setInterval(drain, MINUTE_MS);
  const stopListening = queue.onEnqueue(drain);

  return async () => {
    stopping.abort();
    stopListening();
    clearInterval(interval);
    clearTimeout(timer);
    await draining;
  };
}
