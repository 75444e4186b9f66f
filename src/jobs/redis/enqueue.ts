/** The scripts that put a job in the queue. Each leaves a receipt, so a late duplicate changes nothing. */
import type { BackendCall } from "../../stores/backend.ts";
import { decodeDone } from "../../stores/redis/replies.ts";
import type { EnqueueResult, NewJob } from "../store.ts";
import { JOB_CHANGES } from "./changes.lua.ts";
import type { RedisQueue } from "./keys.ts";
import { JOB_OVERHEAD_BYTES, QUEUE_SIZE } from "./size.lua.ts";

/**
 * KEYS   8 the job's result, 9 the call's receipt, 10 the recount
 * ARGV   3 id, 4 owner, 5 delay, 6 maxBacklog, 7 maxPerUser, 8 maxBytes, 9 payload
 * Reply  "accepted", "queue-full" or "too-many-jobs"
 */
const ENQUEUE = `${JOB_CHANGES}${QUEUE_SIZE}
local resultKey = KEYS[8]
local receiptKey = KEYS[9]
local recountKey = KEYS[10]
local id = ARGV[3]
local owner = ARGV[4]
local delayMs = tonumber(ARGV[5])
local maxBacklog = tonumber(ARGV[6])
local maxPerUser = tonumber(ARGV[7])
local maxBytes = tonumber(ARGV[8])
local payload = ARGV[9]
local jobBytes = ${JOB_OVERHEAD_BYTES} + #payload

local function isUserAtLimit(backlog)
  if owner == "" then return false end
  local count = tonumber(redis.call("HGET", USERS, owner) or 0)
  if count > 0 and backlog == 0 then
    -- The count is left from an enqueue whose undo was refused.
    redis.call("HDEL", USERS, owner)
    return false
  end
  return count >= maxPerUser
end

local function addJob(dueAt)
  local job = { owner = owner }
  resetJob(job)
  -- An entry left by an earlier job with this id would hide the new record.
  redis.call("HDEL", OVERFLOW, id)
  schedule(id, dueAt)
  incrementUser(owner)
  redis.call("HSET", JOBS, id, format(job), id .. ":payload", payload)
  addBytes(jobBytes)
end

local function enqueue(result)
  if parseResult(result) or redis.call("HEXISTS", JOBS, id) == 1 then return "accepted" end
  local backlog = redis.call("ZCARD", DUE) + redis.call("ZCARD", RUNNING)
  if isUserAtLimit(backlog) then return "too-many-jobs" end
  if backlog >= maxBacklog then return "queue-full" end
  local now = readTime()
  if not hasRoomFor(jobBytes, maxBytes, recountKey, now) then return "queue-full" end
  transaction(function()
    addJob(now + delayMs)
  end)
  return "accepted"
end

local stored = redis.call("MGET", resultKey, receiptKey)
local result = stored[1]
local receipt = stored[2]
if receipt then return { receipt } end
local answer = enqueue(result)
saveReceipt(receiptKey, answer, answer == "accepted")
return { answer }`;

const ENQUEUE_RESULTS: EnqueueResult[] = ["accepted", "queue-full", "too-many-jobs"];

export function enqueue(
  queue: RedisQueue,
  job: NewJob,
  maxBytes: number,
  call: BackendCall,
): Promise<EnqueueResult> {
  const keys = [...queue.shared, queue.resultKey(job.id), queue.receiptKey(job.token), queue.recountKey];
  const args = [job.id, job.owner, job.delayMs, job.maxBacklog, job.maxPerUser, maxBytes, job.payload];
  return queue.run(ENQUEUE, keys, args, call, ([tag]) => ENQUEUE_RESULTS.find((known) => known === tag));
}

/**
 * KEYS   8 the call's receipt
 * ARGV   3 id
 * Reply  "done", or "stale" if the job is not dead
 */
const REDRIVE = `${JOB_CHANGES}
local receiptKey = KEYS[8]
local id = ARGV[3]

local receipt = redis.call("GET", receiptKey)
if receipt then return { receipt } end

local job = readJob(id)
local isDead = job and job.state == "dead"
if isDead then
  transaction(function()
    local now = readTime()
    schedule(id, now)
    incrementUser(job.owner)
    removeMember(DEAD, id, scoreOf(DEAD, id))
    resetJob(job)
    saveJob(job)
  end)
end
local answer = isDead and "done" or "stale"
saveReceipt(receiptKey, answer, isDead)
return { answer }`;

export function redrive(queue: RedisQueue, id: string, token: string, call: BackendCall): Promise<boolean> {
  return queue.run(REDRIVE, [...queue.shared, queue.receiptKey(token)], [id], call, decodeDone);
}
