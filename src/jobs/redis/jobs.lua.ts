import { CLOCK } from "../../stores/redis/clock.lua.ts";

/**
 * The start of every job script: the queue's keys, and the functions that read a job.
 *
 * KEYS   1 due       `<place>:<id>` by due time
 *        2 running   ids by the end of their lease
 *        3 dead      ids by time of death
 *        4 jobs      a record under `<id>`, and a payload under `<id>:payload`
 *        5 users     the number of unfinished jobs of each owner
 *        6 overflow  the records that Redis refused to write to `jobs`
 *        7 bytes     the size of `jobs`, as size.lua.ts counts it
 *
 * A record is three lines: `1|state|attempts|token|owner|revision`, the progress, and the result or error.
 * `parse` returns nil if there is no record, and the state "unreadable" if it has another format.
 *
 * A result is `expiresAt|` and a record. `expiresAt` is 0 unless the clock is the caller's.
 *
 * An overflow entry is the first line of the record that it replaces, and then the new record. Version 0.1.0
 * writes only to `jobs`, so an entry is out of date once that first line no longer matches.
 */
export const JOBS = `${CLOCK}
local DUE = KEYS[1]
local RUNNING = KEYS[2]
local DEAD = KEYS[3]
local JOBS = KEYS[4]
local USERS = KEYS[5]
local OVERFLOW = KEYS[6]
local BYTES = KEYS[7]

local function whole(number)
  return string.format("%.0f", number)
end

local function append(list, values)
  for _, value in ipairs(values) do
    list[#list + 1] = value
  end
end

local function scoreOf(key, member)
  local score = redis.call("ZSCORE", key, member)
  return score and tonumber(score)
end

local function parse(text)
  if not text then return nil end
  local state, attempts, token, owner, revision, progress, outcomeAt =
    string.match(text, "^1|(%a+)|(%d+)|([^|]*)|([^|]*)|(%d+)\\n([^\\n]*)\\n()")
  if not state then return { state = "unreadable" } end
  local outcome = string.sub(text, outcomeAt)
  return {
    state = state,
    attempts = tonumber(attempts),
    token = token,
    owner = owner,
    revision = tonumber(revision),
    progress = progress,
    outcome = outcome,
    storedTextBytes = #progress + #outcome,
  }
end

local function parseResult(text)
  if not text then return nil end
  local expiresAt, recordAt = string.match(text, "^(%d+)|()")
  if not expiresAt then return parse(text) end
  local hasExpired = clock and expiresAt ~= "0" and tonumber(expiresAt) <= clock
  if hasExpired then return nil end
  return parse(string.sub(text, recordAt))
end

-- Takes the record that the jobs hash holds, and returns the job as it is now.
local function currentJob(id, record)
  if not record then return nil end
  local firstLine = string.match(record, "^[^\\n]*") .. "\\n"
  local overflow = redis.call("HGET", OVERFLOW, id)
  local isInOverflow = overflow and string.sub(overflow, 1, #firstLine) == firstLine
  local job = parse(isInOverflow and string.sub(overflow, #firstLine + 1) or record)
  job.id = id
  job.firstLine = firstLine
  job.isInOverflow = isInOverflow
  return job
end

local function readJob(id)
  return currentJob(id, redis.call("HGET", JOBS, id))
end

local function readJobWithPayload(id)
  local fields = redis.call("HMGET", JOBS, id, id .. ":payload")
  local job = currentJob(id, fields[1])
  if job then job.payload = fields[2] or "" end
  return job
end
`;
