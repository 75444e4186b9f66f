import { RECEIPT_MS } from "../store.ts";
import { JOBS } from "./jobs.lua.ts";
import { JOB_OVERHEAD_BYTES } from "./size.lua.ts";

/** The most old dead jobs that one death removes, which bounds a script's work after `maxDead` is lowered. */
const MAX_TRIMMED = 100;

/**
 * The start of every job script that writes.
 *
 * Redis can refuse any write, and a script that fails keeps its earlier writes. So each change of state:
 *
 * 1. Adds the job to its new sorted set before it removes it from the old one.
 * 2. Writes or deletes the record, which commits the change. If this or an earlier write is refused, the
 *    earlier writes are undone, the latest first.
 * 3. Cleans up. A refusal here is ignored, since the change has been made.
 *
 * If an undo or a clean-up is refused, the job is still in a sorted set, though maybe in two, or in one that
 * its record does not name. The claim script repairs those states when it meets them.
 */
export const JOB_CHANGES = `${JOBS}
local undoLog = {}

local function onRollback(undo)
  undoLog[#undoLog + 1] = undo
end

-- It stops at an undo that is refused, because the next one might remove the job from its only set.
local function rollBack()
  for index = #undoLog, 1, -1 do
    undoLog[index]()
  end
end

-- Returns the error if the change was refused, and otherwise nil.
local function tryTransaction(change)
  undoLog = {}
  local isCommitted, failure = pcall(change)
  if isCommitted then return nil end
  pcall(rollBack)
  return failure
end

local function transaction(change)
  local failure = tryTransaction(change)
  if failure then error(failure, 0) end
end

-- Returns false if the write was refused.
local function tryWrite(...)
  local isWritten = pcall(redis.call, ...)
  return isWritten
end

local function addMember(key, member, score, previousScore)
  local isNew = redis.call("ZADD", key, whole(score), member) == 1
  onRollback(function()
    if isNew then
      redis.call("ZREM", key, member)
    elseif previousScore then
      redis.call("ZADD", key, whole(previousScore), member)
    end
  end)
end

-- The score is false if the member is not in the set.
local function removeMember(key, member, score)
  if not score then return end
  redis.call("ZREM", key, member)
  onRollback(function()
    redis.call("ZADD", key, whole(score), member)
  end)
end

-- Redis orders equal scores by member, so the place keeps jobs of one millisecond in their order of arrival.
local function schedule(id, dueAt)
  local score = whole(dueAt)
  local last = redis.call("ZREVRANGEBYSCORE", DUE, score, score, "LIMIT", 0, 1)[1]
  local lastPlace = last and tonumber(string.sub(last, 1, 8)) or 0
  local member = string.format("%08.0f", lastPlace + 1) .. ":" .. id
  addMember(DUE, member, dueAt)
end

local function incrementUser(owner)
  if owner == "" then return end
  local count = redis.call("HINCRBY", USERS, owner, 1)
  onRollback(function()
    -- Deletes work when writes do not, and a count that is too low locks nobody out.
    local isRestored = count > 1 and tryWrite("HINCRBY", USERS, owner, -1)
    if not isRestored then redis.call("HDEL", USERS, owner) end
  end)
end

local function decrementUser(owner)
  if owner == "" then return end
  local count = redis.call("HINCRBY", USERS, owner, -1)
  onRollback(function()
    redis.call("HSET", USERS, owner, whole(count + 1))
  end)
  if count <= 0 then redis.call("HDEL", USERS, owner) end
end

local function addBytes(change)
  if change ~= 0 then tryWrite("INCRBY", BYTES, whole(change)) end
end

local function format(job)
  local fields = { "1", job.state, whole(job.attempts), job.token, job.owner, whole(job.revision) }
  return table.concat(fields, "|") .. "\\n" .. job.progress .. "\\n" .. job.outcome
end

-- A full hash refuses every write, and shrinks only as jobs finish. The overflow hash lets them finish.
local function saveJob(job)
  local record = format(job)
  local isSaved = not job.isInOverflow and tryWrite("HSET", JOBS, job.id, record)
  if not isSaved then redis.call("HSET", OVERFLOW, job.id, job.firstLine .. record) end
  addBytes(#job.progress + #job.outcome - job.storedTextBytes)
end

local function deleteJob(job)
  redis.call("HDEL", JOBS, job.id, job.id .. ":payload")
  if redis.call("EXISTS", JOBS) == 0 then
    -- With no job left, whatever these keys still hold is out of date.
    tryWrite("DEL", DEAD, USERS, OVERFLOW, BYTES)
    return
  end
  if job.isInOverflow then tryWrite("HDEL", OVERFLOW, job.id) end
  addBytes(-(${JOB_OVERHEAD_BYTES} + #job.payload + (job.storedTextBytes or 0)))
end

local function resetJob(job)
  job.state = "queued"
  job.attempts = 0
  job.token = ""
  job.revision = 0
  job.progress = ""
  job.outcome = ""
end

local function trimDeadList(maxDead)
  local excess = math.min(redis.call("ZCARD", DEAD) - maxDead, ${MAX_TRIMMED})
  if excess <= 0 then return end
  for _, id in ipairs(redis.call("ZRANGE", DEAD, 0, excess - 1)) do
    local job = readJobWithPayload(id)
    -- A job that is not dead is listed only because an undo was refused.
    if job and (job.state == "dead" or job.state == "unreadable") then deleteJob(job) end
    redis.call("ZREM", DEAD, id)
  end
end

-- Moves a running job to the dead list. Each death is dated after the one before, which keeps the list in order.
local function bury(job, now, maxDead)
  local lastDeath = redis.call("ZRANGE", DEAD, -1, -1, "WITHSCORES")[2]
  local diedAt = lastDeath and math.max(now, tonumber(lastDeath) + 1) or now
  addMember(DEAD, job.id, diedAt)
  decrementUser(job.owner)
  job.state = "dead"
  saveJob(job)
  -- No claim reads the dead list, so the job keeps its lease until its record says that it is dead.
  tryWrite("ZREM", RUNNING, job.id)
  pcall(trimDeadList, maxDead)
end

-- If the call changed a job, its caller must be told so, even though the receipt is refused.
local function saveReceipt(key, answer, hasChangedJob)
  local write = hasChangedJob and tryWrite or redis.call
  write("SET", key, answer, "PX", whole(${RECEIPT_MS} + slack))
end
`;
