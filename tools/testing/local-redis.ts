import { EdgewardError } from "../../src/support/errors.ts";
import { createDatabase } from "./database.ts";
import { startEngine } from "./engines/choose.ts";
import type { Command, EngineName } from "./engines/engine.ts";
import { createFaults, type Fault, type LoadFault } from "./faults.ts";
import { type LocalRedisOptions, toSettings } from "./options.ts";
import { type RedisResult, toResult } from "./rest/answer.ts";
import { type Counts, startRestServer, type Traffic } from "./rest/server.ts";
import { unsupported } from "./unsupported.ts";

/** A local Redis as test helpers take it. A program may implement this, so its newer members are optional. */
export interface LocalRedis {
  /** The value for `UPSTASH_REDIS_REST_URL`. */
  readonly url: string;
  /** The value for `UPSTASH_REDIS_REST_TOKEN`. */
  readonly token: string;
  readonly engine: EngineName;
  /** Where a TCP client reaches the engine, password included. The embedded engine has no such address. */
  readonly redisUrl: string | undefined;
  /** A snapshot of what has arrived since the start or `resetCounts()`. */
  readonly counts: Counts;
  /** A snapshot of the bytes received and sent since the start or `resetCounts()`. */
  readonly traffic?: Traffic;
  /** How many writes `refuse-write` faults have refused since the start or `resetCounts()`. */
  readonly refusedWrites?: number;
  resetCounts(): void;
  /**
   * Sends one command straight to the engine: it is not counted and meets no fault, and `keyLocking` and
   * `time` do not apply. Strings come back as UTF-8 text. An error reply rejects, as `redis-command-failed`.
   */
  command<Result = RedisResult>(name: string, ...args: (string | number)[]): Promise<Result>;
  /** Adds a fault, and returns the function that removes it. A request meets the oldest one that matches. */
  inject(fault: Fault): () => void;
  /** Removes every fault and destroys hung requests. A delay or a slow transfer that has begun runs its course. */
  heal(): void;
  /** Ends every request, and stops the engine unless it is external. Safe to call again. */
  close(): Promise<void>;
}

/** What `startLocalRedis` returns. It always measures its traffic, and takes load faults too. */
export interface StartedLocalRedis extends LocalRedis {
  readonly traffic: Traffic;
  readonly refusedWrites: number;
  inject(fault: Fault | LoadFault): () => void;
}

/**
 * Serves Upstash's REST protocol on 127.0.0.1, for tests and development.
 *
 * ```ts
 * const redis = await startLocalRedis();
 * const store = redisStore({ url: redis.url, token: redis.token });
 * redis.inject({ kind: "drop", times: 1 }); // the next call is applied, and its reply is lost
 * await redis.close();
 * ```
 */
export async function startLocalRedis(options: LocalRedisOptions = {}): Promise<StartedLocalRedis> {
  const settings = toSettings(options);
  const faults = createFaults();
  const engine = await startEngine(settings.engine, settings.redisUrl);
  const database = createDatabase(engine, settings);
  const server = await startRestServer(database, faults, settings).catch(async (error) => {
    await engine.close();
    throw error;
  });
  let closing: Promise<void> | undefined;

  return {
    url: server.url,
    token: settings.token,
    engine: engine.name,
    redisUrl: engine.redisUrl,
    get counts() {
      return { ...server.counts };
    },
    get traffic() {
      return { ...server.traffic };
    },
    get refusedWrites() {
      return database.counts.refusedWrites;
    },
    resetCounts() {
      database.counts.refusedWrites = 0;
      Object.assign(server.traffic, { bytesReceived: 0, bytesSent: 0 });
      Object.assign(server.counts, { roundTrips: 0, commands: 0 });
    },
    async command<Result>(name: string, ...args: (string | number)[]) {
      if (closing) throw new EdgewardError("redis-unreachable", "edgeward: the local Redis is closed");
      const command: Command = [name, ...args.map(String)];
      const reply = unsupported(name.toUpperCase(), command) ?? (await engine.run([command]))[0] ?? null;
      if (reply instanceof Error) throw new EdgewardError("redis-command-failed", reply.message);
      return toResult(reply, "utf8") as Result;
    },
    inject: faults.inject,
    heal() {
      faults.clear();
      server.destroyHung();
    },
    close() {
      closing ??= server.close().finally(engine.close);
      return closing;
    },
  };
}
