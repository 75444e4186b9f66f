/** A queue's key names. They share one hash tag, and they must not change: docs/jobs.md has the format. */
import type { RunScript } from "../../store/redis/connection.ts";

/** One queue on one connection. */
export interface RedisQueue {
  run: RunScript;
  /** The keys that every script is given first, in the order in which `JOBS` names them. */
  shared: readonly string[];
  resultKey(id: string): string;
  receiptKey(token: string): string;
}

export function redisQueue(run: RunScript, prefix: string, name: string): RedisQueue {
  const base = `${prefix}:{queue:${name}}`;
  return {
    run,
    shared: ["due", "running", "dead", "jobs", "users"].map((part) => `${base}:${part}`),
    resultKey: (id) => `${base}:result:${id}`,
    receiptKey: (token) => `${base}:receipt:${token}`,
  };
}
