/** A queue's key names. They share one hash tag, and they must not change: docs/jobs.md has the format. */
import type { RunScript } from "../../stores/redis/connection.ts";

/** One queue on one connection. */
export interface RedisQueue {
  run: RunScript;
  /** The keys that every script is given first, in the order in which `JOBS` names them. */
  shared: readonly string[];
  recountKey: string;
  resultKey(id: string): string;
  receiptKey(token: string): string;
}

const SHARED_KEYS = ["due", "running", "dead", "jobs", "users", "overflow", "bytes"];

export function redisQueue(run: RunScript, prefix: string, name: string): RedisQueue {
  const base = `${prefix}:{queue:${name}}`;
  return {
    run,
    shared: SHARED_KEYS.map((part) => `${base}:${part}`),
    recountKey: `${base}:recount`,
    resultKey: (id) => `${base}:result:${id}`,
    receiptKey: (token) => `${base}:receipt:${token}`,
  };
}
