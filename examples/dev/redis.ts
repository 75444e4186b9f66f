import { startLocalRedis } from "edgeward/testing";

export interface Redis {
  description: string;
  /** The variables that the entry points read. */
  env: { UPSTASH_REDIS_REST_URL: string; UPSTASH_REDIS_REST_TOKEN: string };
  close(): Promise<void>;
}

export async function localRedis(): Promise<Redis> {
  const { url, token, engine, close } = await startLocalRedis();
  return {
    description: `local (${engine}); its data is lost when this stops`,
    env: { UPSTASH_REDIS_REST_URL: url, UPSTASH_REDIS_REST_TOKEN: token },
    close,
  };
}

/** The database that the environment names, or a local one if it names none. */
export async function chooseRedis(): Promise<Redis> {
  const { UPSTASH_REDIS_REST_URL: url, UPSTASH_REDIS_REST_TOKEN: token } = process.env;
  if (!url && !token) return localRedis();
  if (!url || !token) {
    const [set, missing] = url ? ["URL", "TOKEN"] : ["TOKEN", "URL"];
    throw new Error(
      `UPSTASH_REDIS_REST_${set} is set, but UPSTASH_REDIS_REST_${missing} is not. ` +
        "Set both to use Upstash, or neither to use a local Redis.",
    );
  }
  return {
    description: "the Upstash database at UPSTASH_REDIS_REST_URL",
    env: { UPSTASH_REDIS_REST_URL: url, UPSTASH_REDIS_REST_TOKEN: token },
    close: async () => {},
  };
}
