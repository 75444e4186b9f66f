import { invalid, requiredFunction } from "../support/options.ts";

/** Turns the `now` option into a clock that gives whole milliseconds, which is what stored state holds. */
export function toClock(now: (() => number) | undefined): () => number {
  if (now === undefined) return () => Date.now();
  requiredFunction("now", now);
  return () => {
    const ms = now();
    return typeof ms === "number" && ms >= 0 && ms < 1e13
      ? Math.floor(ms)
      : invalid("now()", "epoch milliseconds", ms);
  };
}
