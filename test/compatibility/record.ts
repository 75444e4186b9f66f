/** `npx tsx test/compatibility/record.ts <name>`: saves what this version writes. It never overwrites. */
import { writeFileSync } from "node:fs";
import { startLocalRedis } from "edgeward/testing";
import { STORIES } from "./stories.ts";

const name = process.argv[2];
if (!/^[\w-]+$/.test(name ?? "")) throw new Error("Name the fixture, as in format-2");
const redis = await startLocalRedis({ engine: "redis-server" });

const swapPairs = (list) => list.map((_, index) => list[index ^ 1]);
const RESTORERS = {
  string: async (key) => ["SET", key, await redis.command("GET", key)],
  hash: async (key) => ["HSET", key, ...(await redis.command("HGETALL", key))],
  zset: async (key) => ["ZADD", key, ...swapPairs(await redis.command("ZRANGE", key, 0, -1, "WITHSCORES"))],
};

/** For each story, the commands that put its keys back. */
const fixture = {};
for (const [prefix, { write }] of Object.entries(STORIES)) {
  await write({ url: redis.url, token: redis.token, prefix });
  fixture[prefix] = [];
  for (const key of (await redis.command("KEYS", `${prefix}:*`)).sort()) {
    const ttl = await redis.command("PTTL", key);
    fixture[prefix].push(
      await RESTORERS[await redis.command("TYPE", key)](key),
      ...(ttl > 0 ? [["PEXPIRE", key, ttl]] : []),
    );
  }
}
writeFileSync(new URL(`fixtures/${name}.json`, import.meta.url), JSON.stringify(fixture, null, 2), {
  flag: "wx",
});
await redis.close();
// The story of a running request has left its handler waiting.
process.exit();
