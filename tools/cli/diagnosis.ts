import { createLimiter, idempotencyRecords, runOnce } from "../../src/index.ts";
import type { RedisCommand } from "../../src/stores/redis/drivers/driver.ts";
import { httpDriver } from "../../src/stores/redis/drivers/http.ts";
import { describeFailure } from "../../src/stores/redis/failures.ts";
import { type RedisOptions, redisStore } from "../../src/stores/redis/index.ts";
import { KEY_LOCKING, KEY_LOCKING_REFUSED } from "../../src/stores/redis/scripts.ts";
import type { Store } from "../../src/stores/store.ts";
import { StoreError, type StoreFailure } from "../../src/stores/store-error.ts";
import { ignore } from "../../src/support/errors.ts";

export interface Finding {
  /** `"skip"`: the database would not say. */
  level: "ok" | "skip" | "warn" | "FAIL";
  check: string;
  found: string;
  fix?: string | undefined;
}

type Result = Omit<Finding, "check">;
type Send = (...command: RedisCommand) => Promise<unknown>;

const PATIENCE_MS = 5000;
const PINGS = 7;
const SLOW_MS = 50;

const FIXES: Partial<Record<StoreFailure, string>> = {
  unauthorized: "Use this database's read-write REST token.",
  unreachable: "Check the URL, and that this machine may connect to it.",
  timeout: "Check the URL, which has no path, and the database's status.",
  malformed: "Use the database's REST URL. If it is, a proxy or gateway is answering in its place.",
  quota: "Raise the database's limits, or wait for them to reset.",
  rejected: "The database has to allow EVAL, EVALSHA and writes.",
};

async function checkCredentials(send: Send): Promise<Result> {
  await send("PING");
  return { level: "ok", found: "the database accepts the token" };
}

async function checkLatency(send: Send): Promise<Result> {
  const times: number[] = [];
  while (times.length < PINGS) {
    const startedAt = performance.now();
    await send("PING");
    times.push(performance.now() - startedAt);
  }
  const medianMs = times.sort((a, b) => a - b)[Math.floor(PINGS / 2)] as number;
  const found = `${medianMs.toFixed(1)} ms from this machine (the median of ${PINGS} round trips)`;
  if (medianMs < SLOW_MS) return { level: "ok", found };
  return {
    level: "warn",
    found,
    fix: "Each request pays this once or twice. Run your servers near the database's primary region.",
  };
}

async function checkScripts(store: Store): Promise<Result> {
  const id = `doctor-${crypto.randomUUID()}`;
  const limiter = createLimiter({ store, policy: { limit: 1, window: "1m" }, onEvent: ignore });
  const once = (): Promise<{ replayed: boolean }> =>
    runOnce({ store, key: id, ttl: "1m", onEvent: ignore }, () => true);
  const limits = (await limiter.check(id)).allowed && !(await limiter.check(id)).allowed;
  const replays = !(await once()).replayed && (await once()).replayed;
  await Promise.all([
    limiter.reset(id),
    idempotencyRecords(store).forget({ once: true, key: id }, { force: true }),
  ]);
  if (limits && replays)
    return { level: "ok", found: "a limit refused and a key replayed, through the real scripts" };
  return {
    level: "FAIL",
    found: "the scripts ran, but what they wrote was not kept",
    fix: "Turn eviction off for this database.",
  };
}

async function checkTime(send: Send): Promise<Result> {
  const seconds = Number(await send("EVAL", 'return redis.pcall("TIME")[1] or "refused"', 0));
  if (Number.isNaN(seconds)) {
    return {
      level: "warn",
      found: "refused in scripts, so limits follow each server's own clock",
      fix: "Keep your servers' clocks in step. Leases are not affected.",
    };
  }
  return { level: "ok", found: "limits follow the database's clock" };
}

async function checkKeyLocking(send: Send): Promise<Result> {
  try {
    await send("EVAL", `${KEY_LOCKING}return 1`, 0);
    return { level: "ok", found: "scripts lock only their own keys" };
  } catch (error) {
    if (!KEY_LOCKING_REFUSED.test(String(error))) throw error;
    return {
      level: "warn",
      found: "not supported, so scripts run one at a time",
      fix: "Nothing to fix on stock Redis. It costs each new process one extra round trip.",
    };
  }
}

/** Hosted databases often refuse CONFIG, and some refuse INFO too, or leave the policy out of it. */
async function readEvictionPolicy(send: Send): Promise<string | undefined> {
  const config = await send("CONFIG", "GET", "maxmemory-policy").catch(ignore);
  if (Array.isArray(config) && typeof config[1] === "string" && config[1] !== "") return config[1];
  const info = await send("INFO").catch(ignore);
  return /^maxmemory_policy:(\S+)/m.exec(String(info))?.[1];
}

async function checkEviction(send: Send): Promise<Result> {
  const policy = await readEvictionPolicy(send);
  if (policy === "noeviction") return { level: "ok", found: "off, so a full database refuses new keys" };
  if (policy === undefined) {
    return {
      level: "skip",
      found: "Eviction is not checked, since neither CONFIG GET nor INFO gives the policy",
      fix: "Make sure that it is off: an evicted record lets a retry run again.",
    };
  }
  return {
    level: "warn",
    found: `the policy is ${policy}, so a full database drops records and counters`,
    fix: "Turn eviction off (maxmemory-policy noeviction): an evicted record lets a retry run again.",
  };
}

/** Standard Lua gives 2, 1. gopher-lua assigns `a` before it reads it for `b`, and gives 2, 2. */
const SWAP = "local a, b = 1, 2; a, b = b, a; return { a, b }";

async function checkLua(send: Send): Promise<Result> {
  const swapped = String(await send("EVAL", SWAP, 0));
  if (swapped === "2,1") return { level: "ok", found: "multiple assignments work as in standard Lua" };
  return {
    level: "warn",
    found: `"a, b = b, a" turns 1,2 into ${swapped}: the multiple-assignment fault of gopher-lua`,
    fix: "edgeward's scripts avoid such statements. Check any scripts of your own.",
  };
}

/** Runs the checks in order, and stops at the first that fails, since the rest would only repeat it. */
export async function* diagnose(options: RedisOptions): AsyncGenerator<Finding> {
  const store = redisStore({ ...options, timeout: PATIENCE_MS });
  const driver = httpDriver(options);
  const send: Send = async (...command) => {
    const [reply] = await driver.send([command], 2 * PATIENCE_MS);
    if (reply?.error) throw describeFailure(reply.error, options.token);
    return reply?.result;
  };
  const checks: Record<string, () => Promise<Result>> = {
    credentials: () => checkCredentials(send),
    latency: () => checkLatency(send),
    scripts: () => checkScripts(store),
    TIME: () => checkTime(send),
    "key locking": () => checkKeyLocking(send),
    Lua: () => checkLua(send),
    eviction: () => checkEviction(send),
  };
  for (const [check, perform] of Object.entries(checks)) {
    const result = await perform().catch((error): Result => {
      if (!(error instanceof StoreError)) throw error;
      // An error for a mere PING says nothing about scripts.
      const isUnanswered = check === "credentials" && error.reason === "rejected";
      const fix = FIXES[isUnanswered ? "timeout" : error.reason];
      return { level: "FAIL", found: error.message.replace("edgeward: ", ""), fix };
    });
    yield { check, ...result };
    if (result.level === "FAIL") return;
  }
}
