import type { BackendCall } from "../../stores/backend.ts";
import {
  type ClaimedBatch,
  type JobClaimRequest,
  LEASE_ENDED,
  MAX_BATCH,
  MAX_JOB_BYTES,
  REPLY_CUTOFF_BYTES,
} from "../store.ts";
import { JOB_CHANGES } from "./changes.lua.ts";
import type { RedisQueue } from "./keys.ts";

/** How long a record in another format is left for a worker that can read it. */
const UNREADABLE_DELAY_MS = 60_000;

/**
 * KEYS   8 the call's receipt
 * ARGV   3 token, 4 maxJobs, 5 "1" if the worker takes a suspect, 6 concurrency, 7 lease, 8 maxAttempts,
 *        9 maxDead
 * Reply  "claimed", "refused" if the server would not tell the time, the wait until there may be more (-1 for
 *        none), `id:attempt` of each job buried; then id, attempt, "1" for a suspect, and payload of each job
 *
 * The receipt is `wait|buried|taken`. A claim that took nothing leaves one too: its duplicate might take a job
 * that nobody would run.
 *
 * Each job is a transaction of its own. If one is refused, the claim stops there and returns the jobs that it
 * has, since their attempts are already counted. It fails only if it has nothing to report.
 */
const CLAIM = `${JOB_CHANGES}
local receiptKey = KEYS[8]
local token = ARGV[3]
local maxJobs = tonumber(ARGV[4])
local takesSuspect = ARGV[5] == "1"
local concurrency = tonumber(ARGV[6])
local leaseMs = tonumber(ARGV[7])
local maxAttempts = tonumber(ARGV[8])
local maxDead = tonumber(ARGV[9])

local now, timeNote = readTime()
local newLeaseEndsAt = now + leaseMs
local room = 0
local waitMs = -1
local payloadBytes = 0
local taken = {}
local buried = {}
local jobFields = {}

local function addToReply(job, suspectFlag)
  append(jobFields, { job.id, job.attempts, suspectFlag, job.payload })
end

local function reply(buriedText)
  local fields = { "claimed", timeNote, waitMs, buriedText }
  append(fields, jobFields)
  return fields
end

local function repeatClaim(receipt)
  local waitText, buriedText, takenText = string.match(receipt, "^(.-)|(.-)|(.*)$")
  waitMs = tonumber(waitText)
  for id, suspectFlag in string.gmatch(takenText, "([^ :]+):(%d)") do
    local job = readJobWithPayload(id)
    local leaseEndsAt = scoreOf(RUNNING, id) or 0
    if job and job.state == "running" and job.token == token and leaseEndsAt > now then
      if leaseEndsAt < newLeaseEndsAt then redis.call("ZADD", RUNNING, whole(newLeaseEndsAt), id) end
      addToReply(job, suspectFlag)
    end
  end
  return reply(buriedText)
end

local function expectWorkAt(time)
  if waitMs < 0 or time - now < waitMs then waitMs = time - now end
end

local function startAttempt(job, suspectFlag)
  job.state = "running"
  job.attempts = job.attempts + 1
  job.token = token
  job.revision = 0
  job.progress = ""
  saveJob(job)
  taken[#taken + 1] = job.id .. ":" .. suspectFlag
  addToReply(job, suspectFlag)
  payloadBytes = payloadBytes + #job.payload
  if payloadBytes >= ${REPLY_CUTOFF_BYTES} then
    room = #taken
    expectWorkAt(now)
  end
end

-- Neither a leftover entry nor a record in another format may hold up the jobs behind it.
local function skipEntry(key, member, job)
  local postponedTo = now + ${UNREADABLE_DELAY_MS}
  if not job or job.state ~= "unreadable" then
    redis.call("ZREM", key, member)
  elseif key == DUE then
    redis.call("ZADD", DUE, whole(postponedTo), member)
  else
    schedule(job.id, postponedTo)
    redis.call("ZREM", RUNNING, member)
  end
  expectWorkAt(now)
end

local function claimEndedLease(id, endedAt)
  local job = readJobWithPayload(id)
  if not job or job.state == "unreadable" or job.state == "dead" then
    skipEntry(RUNNING, id, job)
    return
  end
  -- The record says "queued" if a claim was refused half-way. That job was never started.
  local wasStarted = job.state == "running"
  if wasStarted then job.outcome = "${LEASE_ENDED}" end
  if wasStarted and job.attempts >= maxAttempts then
    job.token = ""
    bury(job, now, maxDead)
    buried[#buried + 1] = id .. ":" .. whole(job.attempts)
    expectWorkAt(now)
    return
  end
  local isSuspect = wasStarted and (job.attempts > 1 or job.attempts + 1 == maxAttempts)
  local canRunAlone = takesSuspect and #taken == 0
  if #taken < room and (canRunAlone or not isSuspect) then
    addMember(RUNNING, id, newLeaseEndsAt, endedAt)
    startAttempt(job, isSuspect and "1" or "0")
  end
  -- A worker that went on taking other jobs would never be free to run the suspect alone.
  if isSuspect then room = #taken end
end

-- A due entry is a leftover if the job is also in the set that its record names.
local function isWaiting(job)
  if job.state == "running" then return not scoreOf(RUNNING, job.id) end
  if job.state == "dead" then return not scoreOf(DEAD, job.id) end
  return job.state == "queued"
end

local function claimDueJob(member, dueAt)
  local id = string.sub(member, 10)
  local job = readJobWithPayload(id)
  if not job or not isWaiting(job) then
    skipEntry(DUE, member, job)
    return
  end
  -- The record says "dead" if a redrive was refused half-way.
  if job.state == "dead" then resetJob(job) end
  addMember(RUNNING, id, newLeaseEndsAt)
  removeMember(DUE, member, dueAt)
  startAttempt(job, "0")
end

-- Goes through the members whose time has come, and returns the error of the first that is refused.
local function claimEach(entries, claimOne, needsRoom)
  for index = 1, #entries, 2 do
    local member = entries[index]
    local time = tonumber(entries[index + 1])
    if time > now then
      expectWorkAt(time)
      return nil
    end
    if needsRoom and #taken >= room then return nil end
    local failure = tryTransaction(function()
      claimOne(member, time)
    end)
    if failure then return failure end
  end
  return nil
end

-- Once gopher-lua has caught an error, top-level code no longer sees what functions assign to its locals.
-- So the code that reads waitMs must be in a function too.
local function newClaim()
  local leases = redis.call("ZRANGE", RUNNING, 0, ${MAX_BATCH - 1}, "WITHSCORES")
  local liveLeases = leases[1] and redis.call("ZCOUNT", RUNNING, whole(now + 1), "+inf") or 0
  room = math.max(0, math.min(maxJobs, concurrency - liveLeases))
  local waiting = redis.call("ZRANGE", DUE, 0, room, "WITHSCORES")

  local failure = claimEach(leases, claimEndedLease, false) or claimEach(waiting, claimDueJob, true)
  local hasChangedJob = #taken + #buried > 0
  if failure and not hasChangedJob then error(failure, 0) end
  if failure then expectWorkAt(now) end

  local buriedText = table.concat(buried, " ")
  local receipt = whole(waitMs) .. "|" .. buriedText .. "|" .. table.concat(taken, " ")
  saveReceipt(receiptKey, receipt, hasChangedJob)
  return reply(buriedText)
end

local receipt = redis.call("GET", receiptKey)
if receipt then return repeatClaim(receipt) end
return newClaim()`;

const NO_TIME = "edgeward: Redis refuses TIME, so job leases and delays follow each caller's clock";

export function claim(queue: RedisQueue, request: JobClaimRequest, call: BackendCall): Promise<ClaimedBatch> {
  const { token, maxJobs, takesSuspect, concurrency, leaseMs, maxAttempts, maxDead } = request;
  const args = [token, maxJobs, Number(takesSuspect), concurrency, leaseMs, maxAttempts, maxDead];

  return queue.run(
    CLAIM,
    [...queue.shared, queue.receiptKey(token)],
    args,
    call,
    (reply) => {
      const [tag, timeNote, waitMs, buried] = reply as [string, string, number, string];
      if (tag !== "claimed" || reply.length % 4 !== 0) return undefined;
      if (timeNote === "refused") call.warn({ type: "warning", code: "time-refused", message: NO_TIME });
      const batch: ClaimedBatch = { jobs: [], buried: [], nextInMs: waitMs < 0 ? Infinity : waitMs };
      for (const [, id, attempt] of String(buried).matchAll(/([^ :]+):(\d+)/g))
        batch.buried.push({ id: id as string, attempt: Number(attempt) });
      for (let at = 4; at < reply.length; at += 4) {
        const [id, attempt, suspect, payload] = reply.slice(at, at + 4) as [string, number, string, string];
        batch.jobs.push({ id, attempt, payload, isSuspect: suspect === "1" });
      }
      return batch;
    },
    { atMost: REPLY_CUTOFF_BYTES + MAX_JOB_BYTES },
  );
}
