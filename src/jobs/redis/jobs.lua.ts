import { CLOCK } from "../../store/redis/clock.lua.ts";
import { RECEIPT_MS } from "../store.ts";

/**
 * The start of every job script.
 *
 * KEYS   1 due: `<place>:<id>` by due time, 2 running: ids by the end of their lease, 3 dead: ids by time,
 *        4 jobs: a record under `<id>` and a payload under `<id>:payload`, 5 users: unfinished jobs by owner
 *
 * A record is three lines: `1|state|attempts|token|owner|revision`, the progress, and the result or error.
 * `parse` gives nothing for no record, and the state "unreadable" for another format. A result is a record
 * behind `expiresAt|`, which is 0 unless the clock is the caller's.
 *
 * A script that fails keeps its earlier writes, so each reads a key, which tests its type, before it writes
 * any. `checkTypes` is for the keys that it would not otherwise read.
 */
export const JOBS = `${CLOCK}
local DUE, RUNNING, DEAD, JOBS, USERS = KEYS[1], KEYS[2], KEYS[3], KEYS[4], KEYS[5]

local function whole(number) return string.format("%.0f", number) end

local function parse(text)
  if not text then return nil end
  local state, attempts, token, owner, revision, progress, restAt =
    string.match(text, "^1|(%a+)|(%d+)|([^|]*)|([^|]*)|(%d+)\\n([^\\n]*)\\n()")
  if not state then return { state = "unreadable" } end
  return {
    state = state, attempts = attempts + 0, token = token, owner = owner, revision = revision + 0,
    progress = progress, outcome = string.sub(text, restAt),
  }
end

local function format(job)
  local head = table.concat({ "1", job.state, whole(job.attempts), job.token, job.owner, whole(job.revision) }, "|")
  return head .. "\\n" .. job.progress .. "\\n" .. job.outcome
end

local function unexpired(result)
  local expiresAt, recordAt = string.match(result or "", "^(%d+)|()")
  if not expiresAt then return result end
  if clock and expiresAt ~= "0" and expiresAt + 0 <= clock then return nil end
  return string.sub(result, recordAt)
end

local function checkTypes(sortedSet, hash)
  if sortedSet then redis.call("ZCARD", sortedSet) end
  if hash then redis.call("HLEN", hash) end
end

local function leaveReceipt(key, answer)
  redis.call("SET", key, answer, "PX", whole(${RECEIPT_MS} + slack))
end

-- Redis orders equal scores by member, so the place keeps jobs of one millisecond in their order of arrival.
local function schedule(id, dueAt)
  local score = whole(dueAt)
  local last = redis.call("ZREVRANGEBYSCORE", DUE, score, score, "LIMIT", 0, 1)[1]
  local place = (last and tonumber(string.sub(last, 1, 8)) or 0) + 1
  redis.call("ZADD", DUE, score, string.format("%08.0f", place) .. ":" .. id)
end

local function countFor(owner, change)
  if owner ~= "" and redis.call("HINCRBY", USERS, owner, change) <= 0 then redis.call("HDEL", USERS, owner) end
end

local function finish(id, job)
  redis.call("ZREM", RUNNING, id)
  countFor(job.owner, -1)
end

-- Each death is dated after the one before, which keeps the list in order.
local function bury(id, job, now, maxDead)
  local last = redis.call("ZRANGE", DEAD, -1, -1, "WITHSCORES")[2]
  job.state = "dead"
  finish(id, job)
  redis.call("HSET", JOBS, id, format(job))
  redis.call("ZADD", DEAD, whole(math.max(now, last and last + 1 or 0)), id)
  local excess = math.min(redis.call("ZCARD", DEAD) - maxDead, 100)
  if excess <= 0 then return end
  for _, oldest in ipairs(redis.call("ZRANGE", DEAD, 0, excess - 1)) do
    redis.call("ZREM", DEAD, oldest)
    redis.call("HDEL", JOBS, oldest, oldest .. ":payload")
  end
end
`;
