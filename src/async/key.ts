import { invalid } from "../support/options.ts";

/** What tasks are grouped by. A number and its digits are the same key, as they are the same user. */
export type TaskKey = string | number;

/** Throws for anything but a string or a number, since a missing id would put every caller under one key. */
export function toTaskKey(key: unknown): string {
  return typeof key === "string" || Number.isFinite(key)
    ? String(key)
    : invalid("key", "a string or a number", key);
}
