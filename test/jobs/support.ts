import { randomUUID } from "node:crypto";
import { memoryJobStore, redisJobStore } from "edgeward/jobs";
import { describe } from "vitest";
import { newScope, useRedis } from "../support/stores.ts";
import { tracked } from "../support/time.ts";

let prefixes = 0;

export function jobStoreOn(server, overrides = {}) {
  const { url, token } = server;
  return redisJobStore({ url, token, prefix: `j${++prefixes}`, timeout: "1h", ...overrides });
}

/** Declares a suite once for each store. Both follow `Date.now`, which tests may fake. */
export function onBothJobStores(declare) {
  const now = () => Date.now();
  describe("in memory", () => declare(() => tracked(memoryJobStore({ now }))));
  describe("on Redis", () => {
    const redis = useRedis();
    declare(() => tracked(jobStoreOn(redis.server, { now })));
  });
}

export const DONE = { state: "done", result: "42", ttlMs: 5000 };
export const RETRY = { state: "queued", error: "oops", delayMs: 0 };
export const DEAD = { state: "dead", error: "oops", maxDead: 2 };

/** A store's operations on one queue, with defaults for all that a test does not care about. */
export function operationsOf(store, name = "q") {
  const scope = newScope();
  const job = { owner: "", payload: "{}", delayMs: 0, maxBacklog: 1000, maxPerUser: 1000 };
  const terms = {
    maxJobs: 10,
    takesSuspect: true,
    concurrency: 10,
    leaseMs: 1000,
    maxAttempts: 3,
    maxDead: 2,
  };
  const attempt = (id, token, report = {}) => ({ id, token, progress: "", revision: 0, ...report });
  const claim = (token, changes = {}) => store.claim(name, { ...terms, token, ...changes }, scope);
  return {
    scope,
    claim,
    add: (id, changes = {}) => store.enqueue(name, { ...job, token: randomUUID(), id, ...changes }, scope),
    take: async (token, changes = {}) => (await claim(token, changes)).jobs.map(({ id }) => id),
    renew: (id, token, leaseMs = 1000, report = {}) =>
      store.renew(name, attempt(id, token, report), leaseMs, scope),
    settle: (id, token, outcome) => store.settle(name, attempt(id, token), outcome, scope),
    inspect: (id) => store.inspect(name, id, scope),
    counts: () => store.counts(name, scope),
    dead: (offset = 0, limit = 10) => store.listDead(name, offset, limit, scope),
    redrive: (id, token = randomUUID()) => store.redrive(name, id, token, scope),
  };
}
