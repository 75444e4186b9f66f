/** The job queue's benchmark. Everything runs on loopback, against one redis-server. */
import { cpus } from "node:os";
import process from "node:process";
import { startLocalRedis } from "edgeward/testing";
import { backlog } from "./backlog.ts";
import { pace, responses } from "./responses.ts";
import { throughput } from "./throughput.ts";

const redis = await startLocalRedis({ engine: "redis-server" });
try {
  const version = /redis_version:(\S+)/.exec(await redis.command("INFO", "server"))[1];
  console.log(`${cpus().length} x ${cpus()[0].model}, Node ${process.version}, Redis ${version}`);
  for (const section of [responses, pace, backlog, throughput]) {
    await section(redis);
    await redis.command("FLUSHALL");
  }
} finally {
  await redis.close();
}
