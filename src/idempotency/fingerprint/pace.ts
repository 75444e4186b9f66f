/**
 * Long work in slices, so that one large body does not hold up other requests. Slices are measured in work
 * and not in time, because the clock stands still on Workers.
 */
import { nextTurn } from "../../support/runtime.ts";

/** Work that yields wherever the event loop should get a turn. */
export type Steps<Result = void> = Generator<void, Result, void>;

/** A unit is about the work of copying one byte in a loop, so a slice takes a few milliseconds. */
const UNITS_PER_SLICE = 500_000;

/** The most bytes that a loop handles between two looks at the meter. */
export const BLOCK_BYTES = 16_384;

/** Counts the work of one fingerprint. A loop says `if (meter.spend(units)) yield`. */
export class Meter {
  #unitsLeft = UNITS_PER_SLICE;

  /** Counts work in a place that cannot yield. The next `spend` allows for it. */
  add(units: number): void {
    this.#unitsLeft -= units;
  }

  /** Returns true if this work has used up the slice. */
  spend(units: number): boolean {
    this.#unitsLeft -= units;
    if (this.#unitsLeft > 0) return false;
    this.#unitsLeft = UNITS_PER_SLICE;
    return true;
  }
}

/** Runs the steps to their end. Work that fits in one slice is done at once, with no promise. */
export function runInSlices<Result>(steps: Steps<Result>): Result | Promise<Result> {
  const step = steps.next();
  return step.done ? step.value : runRemaining(steps);
}

async function runRemaining<Result>(steps: Steps<Result>): Promise<Result> {
  for (;;) {
    await new Promise<void>(nextTurn);
    const step = steps.next();
    if (step.done) return step.value;
  }
}
