/** A stand-in for the local Redis, such as one in front of a container. */
import {
  type Counts,
  type Fault,
  type LocalRedis,
  type RedisResult,
  startLocalRedis,
} from "edgeward/testing";
import { unreachable } from "./exhaustive.js";

function describeFault(fault: Fault): string {
  switch (fault.kind) {
    case "delay":
      return `wait ${fault.ms}`;
    case "fail":
      return `answer ${fault.status} ${fault.body}`;
    case "hang":
    case "drop":
      return `${fault.kind} ${fault.times} times`;
    default:
      return unreachable(fault);
  }
}

export function describeResult(result: RedisResult): string {
  if (result === null || typeof result === "number" || typeof result === "string") return String(result);
  return Array.isArray(result) ? result.map(describeResult).join() : result.error;
}

const counts: Counts = { roundTrips: 0, commands: 0 };

export const fakeRedis: LocalRedis = {
  url: "http://localhost",
  token: "token",
  engine: "external",
  redisUrl: undefined,
  counts,
  resetCounts() {},
  command: (name, ...args) => Promise.reject(new Error(`${name} ${args.join(" ")}`)),
  // The parameter gets its type from ours, so a new kind of fault would reach the switch.
  inject: (fault) => () => describeFault(fault),
  heal() {},
  async close() {},
};

export async function chooseRedis(isFake: boolean): Promise<LocalRedis> {
  const redis = isFake ? fakeRedis : await startLocalRedis({ engine: "embedded", port: 0, time: false });
  redis.inject({ kind: "drop", times: 1, when: (commands) => commands[0]?.[0] === "EVALSHA" });
  return redis;
}
