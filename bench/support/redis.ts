/** What Redis has run so far. Upstash bills a script as one command plus each of its calls, as counted here. */
export async function redisWork(redis) {
  const rows = [
    ...(await redis.command("INFO", "commandstats")).matchAll(/cmdstat_(\S+?):calls=(\d+),usec=(\d+)/g),
  ];
  const billed = rows.reduce((sum, [, name, calls]) => sum + (name === "info" ? 0 : Number(calls)), 0);
  return { billed, scriptUs: Number(rows.find(([, name]) => name === "evalsha")?.[3] ?? 0) };
}

export async function withDelay(redis, ms, action) {
  const remove = redis.inject({ kind: "delay", ms });
  try {
    return await action();
  } finally {
    remove();
  }
}
