import { invalid } from "../support/options.ts";

/** What tasks are grouped by. A number and its digits are the same key, as they are the same user. */
export type Key = string | number;

/** Refuses anything else: an id that is missing would put every caller under one key. */
export function toKey(key: unknown): string {
  return typeof key === "string" || Number.isFinite(key)
    ? String(key)
    : invalid("key", "a string or a number", key);
}
