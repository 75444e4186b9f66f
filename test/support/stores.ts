import { memoryStore } from "edgeward";
import { redisStore } from "edgeward/redis";
import { startLocalRedis } from "edgeward/testing";
import { afterAll, afterEach, beforeAll, describe } from "vitest";
import { tracked } from "./time.ts";

let prefixes = 0;

/** Starts a Redis for the enclosing suite. Each `store()` has a prefix of its own unless it is given one. */
export function useRedis(options = {}) {
  const handle = {
    server: undefined,
    // On a loaded machine, the default deadline could turn any test into a test of outages.
    store: (overrides = {}) =>
      redisStore({
        url: handle.server.url,
        token: handle.server.token,
        prefix: `t${++prefixes}`,
        timeout: "1h",
        ...overrides,
      }),
  };
  beforeAll(async () => {
    handle.server = await startLocalRedis(options);
  });
  afterEach(() => handle.server.heal());
  afterAll(() => handle.server.close());
  return handle;
}

/** Declares a suite once for each store. Both follow `Date.now`, which tests may fake. */
export function onBothStores(declare) {
  const now = () => Date.now();
  describe("in memory", () => declare(() => tracked(memoryStore({ now })), "memory"));
  describe("on Redis", () => {
    const redis = useRedis();
    declare(() => tracked(redis.store({ now })), "redis");
  });
}

export function newScope() {
  const events = [];
  return { budget: { callsLeft: Infinity }, events, emit: (event) => events.push(event), waitUntil() {} };
}

/** Picks the calls of one script for a fault, by the shape of their keys and arguments. */
export const calls = {
  claim: (commands) =>
    commands.some(
      (command) =>
        keysOf(command).at(-1)?.includes(":released:") &&
        argsOf(command)[1]?.startsWith("1.") &&
        !/^\d+$/.test(argsOf(command)[4]),
    ),
  save: (commands) => commands.some((command) => argsOf(command)[4]?.startsWith("{")),
};

const keysOf = (command) => command.slice(3, 3 + Number(command[2]));
const argsOf = (command) => command.slice(5 + Number(command[2]));
