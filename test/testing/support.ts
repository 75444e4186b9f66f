import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { type LocalRedisOptions, type StartedLocalRedis, startLocalRedis } from "edgeward/testing";
import { afterAll, beforeAll, beforeEach, expect, onTestFinished } from "vitest";

export const KEY_LOCKING = "#!lua flags=allow-key-locking\n";

/** One server for a file, as good as new before each test. */
export function sharedRedis(options?: LocalRedisOptions): () => StartedLocalRedis {
  let redis: StartedLocalRedis;
  beforeAll(async () => {
    redis = await startLocalRedis(options);
  });
  beforeEach(async () => {
    redis.heal();
    redis.resetCounts();
    await redis.command("FLUSHALL");
    await redis.command("SCRIPT", "FLUSH");
  });
  afterAll(() => redis.close());
  return () => redis;
}

/** A server that lasts as long as the test. */
export async function ownRedis(options?: LocalRedisOptions): Promise<StartedLocalRedis> {
  const redis = await startLocalRedis(options);
  onTestFinished(() => redis.close());
  return redis;
}

type Server = Pick<StartedLocalRedis, "url" | "token">;

export function request(redis: Server, path: string, init: RequestInit = {}): Promise<Response> {
  const headers = { authorization: `Bearer ${redis.token}`, ...init.headers };
  return fetch(redis.url + path, { method: "POST", ...init, headers });
}

export async function post(redis: Server, body: unknown, path = "/", init: RequestInit = {}) {
  const response = await request(redis, path, { body: JSON.stringify(body), ...init });
  return { status: response.status, json: await response.json() };
}

export async function result(redis: Server, ...command: unknown[]) {
  const { status, json } = await post(redis, command);
  expect({ status, error: json.error }).toEqual({ status: 200, error: undefined });
  return json.result;
}

export async function refusal(redis: Server, ...command: unknown[]): Promise<string> {
  const { status, json } = await post(redis, command);
  expect(status).toBe(400);
  return json.error;
}

/** A loopback port that the test holds, and on which every connection is closed at once. */
export async function takenPort(): Promise<number> {
  const server = createServer((socket) => socket.destroy()).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close());
  return (server.address() as AddressInfo).port;
}
