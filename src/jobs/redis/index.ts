import { connect, type RedisOptions } from "../../store/redis/connection.ts";
import { remoteJobStore } from "../remote.ts";
import type { JobStore } from "../store.ts";
import { renew, settle } from "./attempt.ts";
import { claim } from "./claim.ts";
import { enqueue, redrive } from "./enqueue.ts";
import { counts, inspect, listDead } from "./inspect.ts";
import { type RedisQueue, redisQueue } from "./keys.ts";

/** Queues on Upstash, or on any Redis that speaks its REST protocol. It takes `redisStore`'s options. */
export function redisJobStore(options: RedisOptions): JobStore {
  const { prefix, timeoutMs, now, run } = connect(options);
  const open = (name: string): RedisQueue => redisQueue(run, prefix, name);
  const scripts: JobStore = {
    prefix,
    now,
    enqueue: (name, ...args) => enqueue(open(name), ...args),
    claim: (name, ...args) => claim(open(name), ...args),
    renew: (name, ...args) => renew(open(name), ...args),
    settle: (name, ...args) => settle(open(name), ...args),
    inspect: (name, ...args) => inspect(open(name), ...args),
    counts: (name, ...args) => counts(open(name), ...args),
    listDead: (name, ...args) => listDead(open(name), ...args),
    redrive: (name, ...args) => redrive(open(name), ...args),
  };
  return remoteJobStore(scripts, timeoutMs);
}
