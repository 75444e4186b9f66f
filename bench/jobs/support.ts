import { createQueue, redisJobStore } from "edgeward/jobs";

export const storeOn = ({ url, token }) => redisJobStore({ url, token, timeout: "30s" });

export const queueOn = (redis, name, options = {}) =>
  createQueue({ store: storeOn(redis), name, maxBacklog: 1_000_000, ...options });

export async function timed(action) {
  const startedAt = performance.now();
  await action();
  return performance.now() - startedAt;
}

/** Calls `action` `count` times, `width` at once. */
export function repeat(count, width, action) {
  let next = 0;
  const lane = async () => {
    while (next < count) await action(next++);
  };
  return Promise.all(Array.from({ length: width }, lane));
}
