/** The scripts that change a job once it is claimed. Each checks the token, so each is safe to run twice. */
import type { BackendCall } from "../../stores/backend.ts";
import { decodeDone } from "../../stores/redis/replies.ts";
import type { JobAttempt, JobOutcome } from "../store.ts";
import { JOB_CHANGES } from "./changes.lua.ts";
import type { RedisQueue } from "./keys.ts";

/**
 * KEYS   only the queue's
 * ARGV   3 id, 4 token, 5 revision, 6 progress, 7 lease
 * Reply  "done", or "stale" if the attempt or its lease has ended
 *
 * A lease that has ended is not revived, since its place may have gone to another job.
 */
const RENEW = `${JOB_CHANGES}
local id = ARGV[3]
local token = ARGV[4]
local revision = tonumber(ARGV[5])
local progress = ARGV[6]
local leaseMs = tonumber(ARGV[7])

local job = readJob(id)
if not job or job.state ~= "running" or job.token ~= token then return { "stale" } end
local now = readTime()
local leaseEndsAt = scoreOf(RUNNING, id) or 0
if leaseEndsAt <= now then return { "stale" } end

if leaseEndsAt < now + leaseMs then redis.call("ZADD", RUNNING, whole(now + leaseMs), id) end
if job.revision < revision then
  job.revision = revision
  job.progress = progress
  saveJob(job)
end
return { "done" }`;

export function renew(
  queue: RedisQueue,
  attempt: JobAttempt,
  leaseMs: number,
  call: BackendCall,
): Promise<boolean> {
  const { id, token, revision, progress } = attempt;
  return queue.run(RENEW, queue.shared, [id, token, revision, progress, leaseMs], call, decodeDone);
}

/**
 * KEYS   8 the job's result
 * ARGV   3 id, 4 token, 5 progress, 6 the new state, 7 for "done" the ttl, for "queued" the delay and for
 *        "dead" maxDead, 8 the result or error
 * Reply  "done", or "stale" after a takeover
 *
 * The record keeps the token, by which a duplicate knows that it has been applied.
 */
const SETTLE = `${JOB_CHANGES}
local resultKey = KEYS[8]
local id = ARGV[3]
local token = ARGV[4]
local progress = ARGV[5]
local newState = ARGV[6]
local amount = tonumber(ARGV[7])
local outcome = ARGV[8]

local function complete(job, ttlMs)
  local expiresAt = clock and clock + ttlMs or 0
  redis.call("SET", resultKey, whole(expiresAt) .. "|" .. format(job), "PX", whole(ttlMs + slack))
  decrementUser(job.owner)
  deleteJob(job)
  tryWrite("ZREM", RUNNING, id)
end

local function retry(job, delayMs)
  schedule(id, readTime() + delayMs)
  removeMember(RUNNING, id, scoreOf(RUNNING, id))
  saveJob(job)
end

local job = readJobWithPayload(id) or parseResult(redis.call("GET", resultKey))
if not job or job.token ~= token then return { "stale" } end
if job.state ~= "running" then return { "done" } end

job.state = newState
job.progress = progress
job.outcome = outcome
transaction(function()
  if newState == "done" then
    complete(job, amount)
  elseif newState == "queued" then
    retry(job, amount)
  else
    local now = readTime()
    bury(job, now, amount)
  end
end)
return { "done" }`;

function outcomeArguments(outcome: JobOutcome): [amount: number, text: string] {
  if (outcome.state === "done") return [outcome.ttlMs, outcome.result];
  return [outcome.state === "queued" ? outcome.delayMs : outcome.maxDead, outcome.error];
}

export function settle(
  queue: RedisQueue,
  attempt: JobAttempt,
  outcome: JobOutcome,
  call: BackendCall,
): Promise<boolean> {
  const { id, token, progress } = attempt;
  const args = [id, token, progress, outcome.state, ...outcomeArguments(outcome)];
  return queue.run(SETTLE, [...queue.shared, queue.resultKey(id)], args, call, decodeDone);
}
