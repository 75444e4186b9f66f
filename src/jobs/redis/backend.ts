import type { BackendCall } from "../../stores/backend.ts";
import type { RedisConnection } from "../../stores/redis/connection.ts";
import type { JobStore } from "../store.ts";
import { renew, settle } from "./attempt.ts";
import { claim } from "./claim.ts";
import { enqueue, redrive } from "./enqueue.ts";
import { counts, inspect, listDead } from "./inspect.ts";
import { type RedisQueue, redisQueue } from "./keys.ts";

/** Runs one script for each call. It has no deadline, and resends nothing. */
export function redisJobBackend(
  connection: Pick<RedisConnection, "prefix" | "now" | "run">,
  maxBytes: number,
): JobStore<BackendCall> {
  const { prefix, now, run } = connection;
  const open = (name: string): RedisQueue => redisQueue(run, prefix, name);
  return {
    prefix,
    now,
    enqueue: (name, job, call) => enqueue(open(name), job, maxBytes, call),
    claim: (name, ...args) => claim(open(name), ...args),
    renew: (name, ...args) => renew(open(name), ...args),
    settle: (name, ...args) => settle(open(name), ...args),
    inspect: (name, ...args) => inspect(open(name), ...args),
    counts: (name, ...args) => counts(open(name), ...args),
    listDead: (name, ...args) => listDead(open(name), ...args),
    redrive: (name, ...args) => redrive(open(name), ...args),
  };
}
