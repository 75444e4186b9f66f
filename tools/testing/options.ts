import { randomBytes } from "node:crypto";
import { EdgewardError } from "../../src/support/errors.ts";
import { checkNames, invalid, oneOf, wholeNumber } from "../../src/support/options.ts";
import { ENGINE_CHOICES, type EngineChoice } from "./engines/choose.ts";

export interface LocalRedisOptions {
  /** Default: `EDGEWARD_REDIS_ENGINE`, else `"auto"`. */
  engine?: EngineChoice;
  /** An existing Redis (`redis://` or `rediss://`) in place of an engine. It is never flushed or stopped. */
  redisUrl?: string;
  /** The port on 127.0.0.1. Default: 0, any free one. */
  port?: number;
  /** The bearer token that requests must carry. Default: a random one. */
  token?: string;
  /** Accept `#!lua flags=allow-key-locking` as Upstash does; `false` lets the engine refuse it. Default: `true`. */
  keyLocking?: boolean;
  /** `false` refuses `TIME`, inside scripts too. Default: `true`. */
  time?: boolean;
}

export type Settings = Required<Omit<LocalRedisOptions, "redisUrl">> & { redisUrl: string | undefined };

/** Unlike other options, these two are secrets, so the error leaves the value out. */
function invalidSecret(name: string, rule: string): never {
  throw new EdgewardError("invalid-option", `edgeward: ${name} must be ${rule}`);
}

function checkRedisUrl(url: unknown): string {
  const fits = typeof url === "string" && /^rediss?:\/\/[^/]/.test(url) && URL.canParse(url);
  return fits ? url : invalidSecret("redisUrl", "a URL that starts with redis:// or rediss://");
}

function checkToken(token: unknown): string {
  const fits = typeof token === "string" && /^[!-~]{1,1024}$/.test(token);
  return fits ? token : invalidSecret("token", "1 to 1024 printable ASCII characters with no space");
}

function chooseEngine({ engine, redisUrl }: LocalRedisOptions): EngineChoice {
  if (redisUrl !== undefined) {
    return (engine ?? "auto") === "auto"
      ? "auto"
      : invalid("engine", "left out when redisUrl is given", engine);
  }
  if (engine !== undefined) return oneOf("engine", engine, ENGINE_CHOICES);
  return oneOf("EDGEWARD_REDIS_ENGINE", process.env.EDGEWARD_REDIS_ENGINE || undefined, ENGINE_CHOICES);
}

export function toSettings(options: LocalRedisOptions): Settings {
  checkNames("the options of startLocalRedis", options, [
    "engine",
    "redisUrl",
    "port",
    "token",
    "keyLocking",
    "time",
  ]);
  return {
    engine: chooseEngine(options),
    redisUrl: options.redisUrl === undefined ? undefined : checkRedisUrl(options.redisUrl),
    port: wholeNumber("port", options.port ?? 0, 0, 65_535),
    token: checkToken(options.token ?? randomBytes(24).toString("hex")),
    keyLocking: oneOf("keyLocking", options.keyLocking, [true, false]),
    time: oneOf("time", options.time, [true, false]),
  };
}
