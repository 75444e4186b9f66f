import { MAX_ERROR_LENGTH, MAX_PROGRESS_BYTES, MAX_VALUE_BYTES } from "../store.ts";

/** Covers a job's two field names and the first line of its record. */
export const JOB_OVERHEAD_BYTES = 256;
/** One UTF-16 unit of an error takes up to three bytes. */
const MAX_JOB_BYTES = JOB_OVERHEAD_BYTES + MAX_VALUE_BYTES + MAX_PROGRESS_BYTES + 3 * MAX_ERROR_LENGTH;

const RECOUNT_EVERY_MS = 60_000;
const RECOUNT_TTL_MS = 86_400_000;
/** One enqueue stops scanning after this many pages, or once it has read this many bytes. */
const MAX_PAGES = 20;
const MAX_SCANNED_BYTES = 4 * 2 ** 20;
const FIELDS_PER_PAGE = 100;

/**
 * Tells whether the jobs hash has room for another job. It follows `JOB_CHANGES` in a script.
 *
 * A job counts as its payload, its progress, its error and a fixed overhead. Scripts keep the total in the
 * `bytes` key, but it can drift: version 0.1.0 does not update it, and an update can be refused. So while the
 * hash holds enough jobs that it could be full, enqueues count it afresh each minute, a few pages each.
 *
 * The recount key holds `startedAt|cursor|bytes so far`. The cursor is 0 once the scan has finished.
 */
export const QUEUE_SIZE = `
local function sizeOfField(name, value)
  if string.sub(name, -8) == ":payload" then return #value end
  local job = parse(value)
  return ${JOB_OVERHEAD_BYTES} + (job.storedTextBytes or #value)
end

-- Returns the next cursor, and the size of the fields that were read.
local function scanSomePages(firstCursor)
  local cursor = firstCursor
  local bytes = 0
  for _ = 1, ${MAX_PAGES} do
    local page = redis.call("HSCAN", JOBS, cursor, "COUNT", ${FIELDS_PER_PAGE})
    local fields = page[2]
    for index = 1, #fields, 2 do
      bytes = bytes + sizeOfField(fields[index], fields[index + 1])
    end
    cursor = page[1]
    if cursor == "0" or bytes >= ${MAX_SCANNED_BYTES} then break end
  end
  return cursor, bytes
end

local function continueRecount(recountKey, now)
  local stored = redis.call("GET", recountKey) or ""
  local startedAt, cursor, counted = string.match(stored, "^(%d+)|(%w+)|(%d+)$")
  local isFinished = cursor == "0"
  if isFinished and now < tonumber(startedAt) + ${RECOUNT_EVERY_MS} then return end
  if isFinished or not cursor then
    startedAt = whole(now)
    cursor = "0"
    counted = 0
  end
  local nextCursor, scanned = scanSomePages(cursor)
  local total = whole(tonumber(counted) + scanned)
  if nextCursor == "0" then redis.call("SET", BYTES, total) end
  redis.call("SET", recountKey, startedAt .. "|" .. nextCursor .. "|" .. total, "PX", ${RECOUNT_TTL_MS})
end

local function hasRoomFor(jobBytes, maxBytes, recountKey, now)
  local jobCount = redis.call("HLEN", JOBS) / 2
  local largestPossible = jobCount * ${MAX_JOB_BYTES}
  if largestPossible + jobBytes <= maxBytes then return true end
  continueRecount(recountKey, now)
  local usedBytes = tonumber(redis.call("GET", BYTES) or 0)
  return usedBytes + jobBytes <= maxBytes
end
`;
