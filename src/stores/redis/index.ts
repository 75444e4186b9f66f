import { withRefusalCache } from "../resilience/refusal-cache.ts";
import { remoteStore } from "../resilience/remote.ts";
import type { Store } from "../store.ts";
import { admit } from "./admit.ts";
import { inspect, release, renew, settle } from "./claims.ts";
import { connect, type RedisOptions } from "./connection.ts";
import { refund, reset } from "./refund.ts";

export type { RedisOptions };

/** A store on Upstash, or on any Redis that speaks its REST protocol. Each operation is one Lua script. */
export function redisStore(options: RedisOptions): Store {
  const { prefix, timeoutMs, now, run } = connect(options);
  const scripts: Store = {
    prefix,
    home: options.url ?? options.client,
    now,
    admit: (...args) => admit(run, ...args),
    renew: (...args) => renew(run, ...args),
    settle: (...args) => settle(run, ...args),
    release: (...args) => release(run, ...args),
    refund: (...args) => refund(run, ...args),
    reset: (...args) => reset(run, ...args),
    inspect: (...args) => inspect(run, ...args),
  };
  return withRefusalCache(remoteStore(scripts, timeoutMs));
}
