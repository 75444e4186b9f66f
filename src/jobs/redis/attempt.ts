/** The scripts that change a job once it is claimed. Each checks the token, so each is safe to run twice. */
import type { CallScope } from "../../store/call-scope.ts";
import { decodeDone } from "../../store/redis/claims.ts";
import type { Attempt, Outcome } from "../store.ts";
import { JOBS } from "./jobs.lua.ts";
import type { RedisQueue } from "./keys.ts";

/**
 * KEYS   only the queue's
 * ARGV   3 id, 4 token, 5 revision, 6 progress, 7 lease
 * Reply  "done", or "stale" if the attempt or its lease has ended
 *
 * A lease that has ended is not revived, since its place may have gone to another job.
 */
const RENEW = `${JOBS}
local id = ARGV[3]
local job = parse(redis.call("HGET", JOBS, id))
if not job or job.state ~= "running" or job.token ~= ARGV[4] then return { "stale" } end
local now, endsAt = readTime(), (redis.call("ZSCORE", RUNNING, id) or 0) + 0
if endsAt <= now then return { "stale" } end
if endsAt < now + ARGV[7] then redis.call("ZADD", RUNNING, whole(now + ARGV[7]), id) end
if job.revision < ARGV[5] + 0 then
  job.revision, job.progress = ARGV[5] + 0, ARGV[6]
  redis.call("HSET", JOBS, id, format(job))
end
return { "done" }`;

export function renew(
  queue: RedisQueue,
  attempt: Attempt,
  leaseMs: number,
  scope: CallScope,
): Promise<boolean> {
  const { id, token, revision, progress } = attempt;
  return queue.run(RENEW, queue.shared, [id, token, revision, progress, leaseMs], scope, decodeDone);
}

/**
 * KEYS   6 the job's result
 * ARGV   3 id, 4 token, 5 progress, 6 the new state, 7 for "done" the ttl, for "queued" the delay and for
 *        "dead" maxDead, 8 the result or error
 * Reply  "done", or "stale" after a takeover
 *
 * The record keeps the token, by which a duplicate knows that it has been applied.
 */
const SETTLE = `${JOBS}
local id, state, amount = ARGV[3], ARGV[6], ARGV[7] + 0
local job = parse(redis.call("HGET", JOBS, id) or unexpired(redis.call("GET", KEYS[6])))
if not job or job.token ~= ARGV[4] then return { "stale" } end
if job.state ~= "running" then return { "done" } end
checkTypes(RUNNING, job.owner ~= "" and USERS)
job.state, job.progress, job.outcome = state, ARGV[5], ARGV[8]
if state == "done" then
  redis.call("SET", KEYS[6], whole(clock and clock + amount or 0) .. "|" .. format(job), "PX", whole(amount + slack))
  redis.call("HDEL", JOBS, id, id .. ":payload")
  finish(id, job)
elseif state == "queued" then
  schedule(id, readTime() + amount)
  redis.call("ZREM", RUNNING, id)
  redis.call("HSET", JOBS, id, format(job))
else
  bury(id, job, readTime(), amount)
end
return { "done" }`;

function termsOf(outcome: Outcome): [amount: number, text: string] {
  if (outcome.state === "done") return [outcome.ttlMs, outcome.result];
  return [outcome.state === "queued" ? outcome.delayMs : outcome.maxDead, outcome.error];
}

export function settle(
  queue: RedisQueue,
  attempt: Attempt,
  outcome: Outcome,
  scope: CallScope,
): Promise<boolean> {
  const { id, token, progress } = attempt;
  const args = [id, token, progress, outcome.state, ...termsOf(outcome)];
  return queue.run(SETTLE, [...queue.shared, queue.resultKey(id)], args, scope, decodeDone);
}
