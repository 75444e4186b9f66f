/** Workers limits an invocation's subrequests, so the jobs of one drain share a budget of calls to the store. */

import type { CallScope } from "../stores/call-scope.ts";
import { LAST_CALLS } from "../stores/resilience/budget.ts";

/** The calls that every budget reserves cover a last renewal and a save for this many jobs. */
const COVERED_JOBS = 3;

export interface JobScope extends CallScope {
  /** The budget, less a last renewal and a save for each job beyond `COVERED_JOBS`. */
  readonly spendable: { readonly callsLeft: number };
}

/** Returns how many jobs may run at once on a budget of this many calls. */
export function capacityFor(calls: number): number {
  return Math.max(COVERED_JOBS, Math.floor(calls / 10));
}

export function spendableOf(budget: CallScope["budget"], capacity: number): JobScope["spendable"] {
  const reserved = 2 * Math.max(0, capacity - COVERED_JOBS);
  return {
    get callsLeft() {
      return budget.callsLeft - reserved;
    },
  };
}

/** Whether there are calls for more than finishing the jobs that have started. */
export function hasSpareCalls({ spendable }: JobScope): boolean {
  return spendable.callsLeft > LAST_CALLS + 1;
}
