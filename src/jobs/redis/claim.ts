import type { CallScope } from "../../store/call-scope.ts";
import { type Batch, type ClaimRequest, LEASE_ENDED, MAX_BATCH } from "../store.ts";
import { JOBS } from "./jobs.lua.ts";
import type { RedisQueue } from "./keys.ts";

/** How long a record in another format is left for a worker that can read it. */
const UNREADABLE_DELAY_MS = 60_000;

/**
 * KEYS   6 the call's receipt
 * ARGV   3 token, 4 maxJobs, 5 "1" if the worker takes a suspect, 6 concurrency, 7 lease, 8 maxAttempts,
 *        9 maxDead
 * Reply  "claimed", "refused" if the server would not tell the time, the wait until there may be more (-1 for
 *        none), `id:attempt` of each job buried; then id, attempt, "1" for a suspect, and payload of each job
 *
 * The receipt is `wait|buried|taken`. A claim that took nothing leaves one too: its duplicate might take a job
 * that nobody would run.
 */
const CLAIM = `${JOBS}
local token, lease = ARGV[3], ARGV[7] + 0
local now, timeNote = readTime()
local leaseEnd = whole(now + lease)
local reply = { "claimed", timeNote, -1, "" }

local function read(id)
  local stored = redis.call("HMGET", JOBS, id, id .. ":payload")
  return parse(stored[1]), stored[2] or ""
end

local function give(id, job, suspect, payload)
  for _, value in ipairs({ id, job.attempts, suspect, payload }) do reply[#reply + 1] = value end
end

local receipt = redis.call("GET", KEYS[6])
if receipt then
  local wait, buried, taken = string.match(receipt, "^(.-)|(.-)|(.*)$")
  reply[3], reply[4] = wait + 0, buried
  for id, suspect in string.gmatch(taken, "([^ :]+):(%d)") do
    local job, payload = read(id)
    local endsAt = (redis.call("ZSCORE", RUNNING, id) or 0) + 0
    if job and job.state == "running" and job.token == token and endsAt > now then
      if endsAt < now + lease then redis.call("ZADD", RUNNING, leaseEnd, id) end
      give(id, job, suspect, payload)
    end
  end
  return reply
end

local leases = redis.call("ZRANGE", RUNNING, 0, ${MAX_BATCH - 1}, "WITHSCORES")
local live = leases[1] and redis.call("ZCOUNT", RUNNING, whole(now + 1), "+inf") or 0
local room = math.max(0, math.min(ARGV[4] + 0, ARGV[6] - live))
local waiting = redis.call("ZRANGE", DUE, 0, room, "WITHSCORES")
if leases[1] and leases[2] + 0 <= now then checkTypes(DEAD, USERS) end
local takesSuspect, taken, buried = ARGV[5] == "1", {}, {}

local function expect(at)
  if reply[3] < 0 or at - now < reply[3] then reply[3] = at - now end
end

local function take(id, job, suspect, payload)
  job.state, job.attempts, job.token, job.revision, job.progress = "running", job.attempts + 1, token, 0, ""
  redis.call("HSET", JOBS, id, format(job))
  redis.call("ZADD", RUNNING, leaseEnd, id)
  taken[#taken + 1] = id .. ":" .. suspect
  give(id, job, suspect, payload)
end

-- Neither an id without a record nor a record in another format may hold up the jobs behind it.
local function setAside(id, job)
  if job then schedule(id, now + ${UNREADABLE_DELAY_MS}) end
  expect(now)
end

for index = 1, #leases, 2 do
  local id, endsAt = leases[index], leases[index + 1] + 0
  if endsAt > now then expect(endsAt) break end
  local job, payload = read(id)
  if not job or job.state == "unreadable" then
    redis.call("ZREM", RUNNING, id)
    setAside(id, job)
  elseif job.attempts >= ARGV[8] + 0 then
    job.token, job.outcome = "", "${LEASE_ENDED}"
    bury(id, job, now, ARGV[9] + 0)
    buried[#buried + 1] = id .. ":" .. whole(job.attempts)
    expect(now)
  elseif #taken < room and (job.attempts == 1 or takesSuspect) then
    if job.attempts > 1 then takesSuspect = false end
    job.outcome = "${LEASE_ENDED}"
    take(id, job, job.attempts > 1 and "1" or "0", payload)
  end
end

for index = 1, #waiting, 2 do
  local member, dueAt = waiting[index], waiting[index + 1] + 0
  if dueAt > now then expect(dueAt) break end
  if #taken >= room then break end
  local id = string.sub(member, 10)
  local job, payload = read(id)
  redis.call("ZREM", DUE, member)
  if job and job.state ~= "unreadable" then take(id, job, "0", payload) else setAside(id, job) end
end

reply[4] = table.concat(buried, " ")
leaveReceipt(KEYS[6], whole(reply[3]) .. "|" .. reply[4] .. "|" .. table.concat(taken, " "))
return reply`;

const NO_TIME = "edgeward: Redis refuses TIME, so job leases and delays follow each caller's clock";

export function claim(queue: RedisQueue, request: ClaimRequest, scope: CallScope): Promise<Batch> {
  const { token, maxJobs, takesSuspect, concurrency, leaseMs, maxAttempts, maxDead } = request;
  const args = [token, maxJobs, Number(takesSuspect), concurrency, leaseMs, maxAttempts, maxDead];

  return queue.run(CLAIM, [...queue.shared, queue.receiptKey(token)], args, scope, (reply) => {
    const [tag, timeNote, waitMs, buried] = reply as [string, string, number, string];
    if (tag !== "claimed" || reply.length % 4 !== 0) return undefined;
    if (timeNote === "refused") scope.emit({ type: "warning", code: "time-refused", message: NO_TIME });
    const batch: Batch = { jobs: [], buried: [], nextInMs: waitMs < 0 ? Infinity : waitMs };
    for (const [, id, attempt] of String(buried).matchAll(/([^ :]+):(\d+)/g))
      batch.buried.push({ id: id as string, attempt: Number(attempt) });
    for (let at = 4; at < reply.length; at += 4) {
      const [id, attempt, suspect, payload] = reply.slice(at, at + 4) as [string, number, string, string];
      batch.jobs.push({ id, attempt, payload, isSuspect: suspect === "1" });
    }
    return batch;
  });
}
