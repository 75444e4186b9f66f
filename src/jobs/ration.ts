/** How jobs that run at once share a budget of calls, which is how Workers rations subrequests. */
import { LAST_CALLS } from "../store/budget.ts";
import type { CallScope } from "../store/call-scope.ts";

/** The calls that any budget keeps back cover a last renewal and a save for this many jobs. */
const COVERED_JOBS = 3;

export interface JobScope extends CallScope {
  /** The budget less what further jobs need for the same. Whoever decides that calls are short reads this. */
  readonly spendable: { readonly callsLeft: number };
}

/** A generous budget runs more jobs at once. */
export function capacityFor(calls: number): number {
  return Math.max(COVERED_JOBS, Math.floor(calls / 10));
}

export function spendableOf(budget: CallScope["budget"], capacity: number): JobScope["spendable"] {
  const keptBack = 2 * Math.max(0, capacity - COVERED_JOBS);
  return {
    get callsLeft() {
      return budget.callsLeft - keptBack;
    },
  };
}

/** Whether there are calls for more than finishing the jobs that have started. */
export function hasSpareCalls({ spendable }: JobScope): boolean {
  return spendable.callsLeft > LAST_CALLS + 1;
}
