import type { StoreBackend } from "../backend.ts";
import { createStore } from "../create-store.ts";
import type { Store } from "../store.ts";
import { admit } from "./admit.ts";
import { inspect, release, renew, settle } from "./claims.ts";
import { connect, type RedisOptions } from "./connection.ts";
import { refund, reset } from "./refund.ts";

export type { RedisOptions };

/**
 * A store on Upstash, or on any Redis that speaks its REST protocol. Each operation is one Lua script.
 *
 * ```ts
 * const store = redisStore({ url: env.UPSTASH_REDIS_REST_URL, token: env.UPSTASH_REDIS_REST_TOKEN });
 * ```
 */
export function redisStore(options: RedisOptions): Store {
  const { prefix, timeoutMs, now, run } = connect(options);
  const backend: StoreBackend = {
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
  return createStore(backend, { timeoutMs });
}
