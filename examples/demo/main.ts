/** `npm run demo`. Its Redis is always a local one, so that each run starts with no keys and a full quota. */
import { localRedis } from "../dev/redis.ts";
import { start, stopSignal } from "../dev/start.ts";
import { tour } from "./tour.ts";

const stopped = stopSignal();
const redis = await localRedis();
console.log(`Redis: ${redis.description}`);
const server = start("node", { host: "127.0.0.1", port: "0", redis });
stopped.then(server.stop);

try {
  const url = await server.url;
  if (!url) throw new Error("The example did not start.");
  await tour(url);
  console.log("\nEvery answer was the expected one.");
} catch (error) {
  console.error(`\n${(error as Error).message}`);
  process.exitCode = 1;
} finally {
  server.stop();
  await server.exitCode;
  await redis.close();
}
