import { connect, type RedisOptions } from "../../stores/redis/connection.ts";
import { invalid, isObject, wholeNumber } from "../../support/options.ts";
import { createJobStore } from "../create-store.ts";
import type { JobStore } from "../store.ts";
import { redisJobBackend } from "./backend.ts";

export interface RedisJobStoreOptions extends RedisOptions {
  /**
   * The most that one queue's unfinished and dead jobs may hold. They share one Redis record, which Upstash's
   * smaller plans limit to 100 MB. Past this, `enqueue` refuses with `queue-full`. Default 80 MiB.
   */
  maxBytes?: number | undefined;
}

const DEFAULT_MAX_BYTES = 80 * 2 ** 20;
/** Any one job fits in an empty queue of this size. */
const LOWEST_MAX_BYTES = 128 * 1024;

/** Queues on Upstash, or on any Redis that speaks its REST protocol. It also takes `redisStore`'s options. */
export function redisJobStore(options: RedisJobStoreOptions = {}): JobStore {
  if (!isObject(options) || Array.isArray(options)) invalid("the Redis options", "an object", options);
  const { maxBytes = DEFAULT_MAX_BYTES, ...connectionOptions } = options;
  wholeNumber("maxBytes", maxBytes, LOWEST_MAX_BYTES);
  const connection = connect(connectionOptions);
  return createJobStore(redisJobBackend(connection, maxBytes), connection.timeoutMs);
}
