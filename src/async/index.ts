export type { Duration } from "../support/duration.ts";
export { EdgewardError } from "../support/errors.ts";
export { type Backoff, type BackoffOptions, backoff, type Jitter } from "./backoff.ts";
export { type ChunkOptions, forEachChunked } from "./for-each-chunked.ts";
export type { ItemContext } from "./items.ts";
export { latestOnly } from "./latest-only.ts";
export { type MapOptions, mapConcurrent } from "./map-concurrent.ts";
export { createPool, type Pool, type PoolOptions, type RunOptions } from "./pool.ts";
export { type RetryEvent, type RetryOptions, retry } from "./retry.ts";
export { RetryError, type StopReason } from "./retry-error.ts";
export {
  createSerialQueue,
  type SerialQueue,
  type SerialQueueOptions,
  type SerialRunOptions,
} from "./serial-queue.ts";
export { type FlightOptions, type SingleFlight, singleFlight } from "./single-flight.ts";
export { type SleepOptions, sleep } from "./sleep.ts";
export type { Task, TaskContext } from "./task.ts";
export {
  type WithTimeoutOptions,
  /** @deprecated Use `WithTimeoutOptions`. In `edgeward/hono`, this name means the options of `timeout`. */
  type WithTimeoutOptions as TimeoutOptions,
  withTimeout,
} from "./with-timeout.ts";
