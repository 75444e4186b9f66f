/** The scripts that put a job in the queue. Each leaves a receipt, so a late duplicate changes nothing. */
import type { CallScope } from "../../store/call-scope.ts";
import { decodeDone } from "../../store/redis/claims.ts";
import type { Acceptance, NewJob } from "../store.ts";
import { JOBS } from "./jobs.lua.ts";
import type { RedisQueue } from "./keys.ts";

/**
 * KEYS   6 the job's result, 7 the call's receipt
 * ARGV   3 id, 4 owner, 5 delay, 6 maxBacklog, 7 maxPerUser, 8 payload
 * Reply  "accepted", "queue-full" or "too-many-jobs"
 */
const ENQUEUE = `${JOBS}
local id, owner = ARGV[3], ARGV[4]
local stored = redis.call("MGET", KEYS[6], KEYS[7])
if stored[2] then return { stored[2] } end

local function add()
  if unexpired(stored[1]) or redis.call("HEXISTS", JOBS, id) == 1 then return "accepted" end
  if owner ~= "" and (redis.call("HGET", USERS, owner) or 0) + 0 >= ARGV[7] + 0 then return "too-many-jobs" end
  if redis.call("ZCARD", DUE) + redis.call("ZCARD", RUNNING) >= ARGV[6] + 0 then return "queue-full" end
  local job = { state = "queued", attempts = 0, token = "", owner = owner, revision = 0, progress = "", outcome = "" }
  schedule(id, readTime() + ARGV[5])
  redis.call("HSET", JOBS, id, format(job), id .. ":payload", ARGV[8])
  countFor(owner, 1)
  return "accepted"
end

local answer = add()
leaveReceipt(KEYS[7], answer)
return { answer }`;

const ACCEPTANCES: Acceptance[] = ["accepted", "queue-full", "too-many-jobs"];

export function enqueue(queue: RedisQueue, job: NewJob, scope: CallScope): Promise<Acceptance> {
  const keys = [...queue.shared, queue.resultKey(job.id), queue.receiptKey(job.token)];
  const args = [job.id, job.owner, job.delayMs, job.maxBacklog, job.maxPerUser, job.payload];
  return queue.run(ENQUEUE, keys, args, scope, ([tag]) => ACCEPTANCES.find((known) => known === tag));
}

/**
 * KEYS   6 the call's receipt
 * ARGV   3 id
 * Reply  "done", or "stale" if the job is not dead
 */
const REDRIVE = `${JOBS}
local id = ARGV[3]
local answer = redis.call("GET", KEYS[6])
if answer then return { answer } end
local job = parse(redis.call("HGET", JOBS, id))
answer = job and job.state == "dead" and "done" or "stale"
if answer == "done" then
  checkTypes(DEAD, USERS)
  job.state, job.attempts, job.token, job.revision, job.progress, job.outcome = "queued", 0, "", 0, "", ""
  schedule(id, (readTime()))
  redis.call("ZREM", DEAD, id)
  redis.call("HSET", JOBS, id, format(job))
  countFor(job.owner, 1)
end
leaveReceipt(KEYS[6], answer)
return { answer }`;

export function redrive(queue: RedisQueue, id: string, token: string, scope: CallScope): Promise<boolean> {
  return queue.run(REDRIVE, [...queue.shared, queue.receiptKey(token)], [id], scope, decodeDone);
}
