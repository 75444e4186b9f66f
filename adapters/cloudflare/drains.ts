/** Runs a Worker's queues within what one invocation may spend. */
import { type Duration, toMs } from "../../src/support/duration.ts";
import { checkNames, wholeNumber } from "../../src/support/options.ts";
import type { DrivenQueue } from "../shared/queues.ts";

/** What one invocation may spend on all of its queues together. */
export interface DrainLimits {
  /** The most subrequests to the job store. A handler's own are not counted. */
  maxCalls?: number | undefined;
  /** No job is started after this long. */
  claimFor?: Duration | undefined;
}

export interface DrainBudget {
  maxCalls: number;
  claimForMs: number;
}

/** With fewer, a drain could not claim a job and still have the calls to finish it. */
const MIN_CALLS = 16;

export function toDrainBudget(name: string, limits: DrainLimits = {}, defaults: DrainBudget): DrainBudget {
  checkNames(name, limits, ["maxCalls", "claimFor"]);
  return {
    maxCalls: wholeNumber(`${name}.maxCalls`, limits.maxCalls ?? defaults.maxCalls, MIN_CALLS, 10_000_000),
    claimForMs: toMs(`${name}.claimFor`, limits.claimFor ?? defaults.claimForMs),
  };
}

/** Drains one queue after another. The first is picked at random, so that a busy one cannot starve the rest. */
export async function drainInTurn<Env>(
  queues: readonly DrivenQueue<Env>[],
  budget: DrainBudget,
): Promise<void> {
  const endsAt = performance.now() + budget.claimForMs;
  const first = Math.floor(Math.random() * queues.length);
  let { maxCalls } = budget;
  for (const queue of [...queues.slice(first), ...queues.slice(0, first)]) {
    const claimFor = Math.ceil(endsAt - performance.now());
    if (claimFor < 1 || maxCalls < MIN_CALLS) return;
    maxCalls = (await queue.drain({ maxCalls, claimFor })).callsLeft;
  }
}
