export type { DrainOptions, DrainReport } from "./drain.ts";
export { FatalJobError, JobRefusedError } from "./errors.ts";
export { type MemoryJobStoreOptions, memoryJobStore } from "./memory/index.ts";
export type { JobContext, JobEvent, JobHandler, QueueOptions } from "./options.ts";
export { createQueue } from "./queue.ts";
export { type RedisJobStoreOptions, redisJobStore } from "./redis/index.ts";
export type { JobCounts, JobState, JobStore } from "./store.ts";
export type { DeadJob, EnqueueOptions, JobStatus, Queue } from "./types.ts";
export type { JobWorker, WorkOptions } from "./work.ts";
