/** `edgeward redis`: `startLocalRedis()` until a signal stops it. */
import { parseArgs } from "node:util";
import { wholeNumber } from "../../src/support/options.ts";
import { type EngineChoice, type EngineName, startLocalRedis } from "../testing/index.ts";

const HELP = `Usage: edgeward redis [options]

Serves Upstash's REST protocol on 127.0.0.1, for development and tests.

  --port <number>    Port to listen on (default: any free one)
  --token <text>     Token that requests must carry (default: a random one)
  --engine <name>    auto, redis-server or embedded (default: $EDGEWARD_REDIS_ENGINE, else auto)
  --redis-url <url>  Serve an existing Redis (redis://...) in place of an engine
  -h, --help         Show this text`;

const DESCRIPTIONS: Record<EngineName, string> = {
  "redis-server": "data is lost when this stops",
  embedded: "js-redis-server; data is lost when this stops",
  external: "the Redis at --redis-url",
};

function toPort(text: string): number {
  return wholeNumber("--port", /^\d+$/.test(text) ? Number(text) : text, 0, 65_535);
}

/** The listeners stay: npm forwards a Ctrl-C that the terminal has already sent, so it can come twice. */
function stopSignal(): Promise<unknown> {
  return new Promise((resolve) => {
    for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, resolve);
  });
}

export async function run(args: string[]): Promise<number> {
  const { values } = parseArgs({
    args,
    options: {
      port: { type: "string", default: "0" },
      token: { type: "string" },
      engine: { type: "string" },
      "redis-url": { type: "string" },
      help: { type: "boolean", short: "h" },
    },
  });
  if (values.help) {
    console.log(HELP);
    return 0;
  }

  // Listening first, or a signal during the start would leave redis-server behind.
  const stopped = stopSignal();
  const redis = await startLocalRedis({
    port: toPort(values.port),
    token: values.token,
    engine: values.engine as EngineChoice | undefined,
    redisUrl: values["redis-url"],
  });
  // The first line is a comment, so that the whole output is a valid .env file.
  console.log(`# Engine: ${redis.engine} (${DESCRIPTIONS[redis.engine]})
UPSTASH_REDIS_REST_URL=${redis.url}
UPSTASH_REDIS_REST_TOKEN=${redis.token}`);
  await stopped;
  await redis.close();
  return 0;
}
