import { MemoryCounters } from "../store/memory/counters.ts";
import type { Counters } from "../store/store.ts";

/** What limits do while the store is away: count in this process, admit everyone, or answer 503. */
export type FailurePolicy = "local" | "allow" | "deny";

export const FAILURE_POLICIES: readonly FailurePolicy[] = ["local", "allow", "deny"];

const fallbacks = new WeakMap<Counters, MemoryCounters>();

/** The counters that stand in for a store. Routes that share a counter there share it here too. */
export function localCounters(store: Counters): MemoryCounters {
  let local = fallbacks.get(store);
  if (!local) {
    local = new MemoryCounters(() => store.now());
    fallbacks.set(store, local);
  }
  return local;
}
