/** The scripts that only read. They are scripts because a replica may answer a plain read with older data. */
import type { BackendCall } from "../../stores/backend.ts";
import {
  type DeadRecord,
  type JobCounts,
  type JobRecord,
  MAX_JOB_BYTES,
  REPLY_CUTOFF_BYTES,
} from "../store.ts";
import { JOBS } from "./jobs.lua.ts";
import type { RedisQueue } from "./keys.ts";

/**
 * KEYS   8 the job's result
 * ARGV   3 id
 * Reply  "absent", "unreadable", or state, attempts, owner, progress, and the result or error
 */
const INSPECT = `${JOBS}
local resultKey = KEYS[8]
local id = ARGV[3]

local job = readJob(id) or parseResult(redis.call("GET", resultKey))
if not job then return { "absent" } end
if job.state == "unreadable" then return { "unreadable" } end
return { job.state, job.attempts, job.owner, job.progress, job.outcome }`;

const STATES: unknown[] = ["queued", "running", "done", "dead"];

export function inspect(
  queue: RedisQueue,
  id: string,
  call: BackendCall,
): Promise<JobRecord | "absent" | "unreadable"> {
  return queue.run(
    INSPECT,
    [...queue.shared, queue.resultKey(id)],
    [id],
    call,
    (reply) => {
      const [state, attempts, owner, progress, outcome] = reply;
      if (state === "absent" || state === "unreadable") return state;
      return STATES.includes(state)
        ? ({ state, attempts, owner, progress, outcome } as JobRecord)
        : undefined;
    },
    { atMost: MAX_JOB_BYTES },
  );
}

/**
 * KEYS   only the queue's
 * Reply  "counts", the jobs that are due, delayed, running and dead, and how long the first has been due
 */
const COUNTS = `${JOBS}
local now = readTime()
local due = redis.call("ZCOUNT", DUE, "-inf", whole(now))
local delayed = redis.call("ZCARD", DUE) - due
local running = redis.call("ZCARD", RUNNING)
local dead = redis.call("ZCARD", DEAD)
local oldestAgeMs = 0
if due > 0 then
  local firstDueAt = redis.call("ZRANGE", DUE, 0, 0, "WITHSCORES")[2]
  oldestAgeMs = now - tonumber(firstDueAt)
end
return { "counts", due, delayed, running, dead, whole(oldestAgeMs) }`;

export function counts(queue: RedisQueue, call: BackendCall): Promise<JobCounts> {
  return queue.run(COUNTS, queue.shared, [], call, ([tag, queued, delayed, running, dead, age]) =>
    tag === "counts"
      ? ({ queued, delayed, running, dead, oldestAgeMs: Number(age) } as JobCounts)
      : undefined,
  );
}

/**
 * KEYS   only the queue's
 * ARGV   3 offset, 4 limit
 * Reply  "dead"; then id, time of death, attempts, error and payload of each job that can be read
 */
const LIST_DEAD = `${JOBS}
local offset = tonumber(ARGV[3])
local limit = tonumber(ARGV[4])

local reply = { "dead" }
local replyBytes = 0
local page = redis.call("ZREVRANGE", DEAD, whole(offset), whole(offset + limit - 1), "WITHSCORES")
for index = 1, #page, 2 do
  local job = readJobWithPayload(page[index])
  local diedAt = tonumber(page[index + 1])
  if job and job.state == "dead" then
    append(reply, { job.id, whole(diedAt), job.attempts, job.outcome, job.payload })
    replyBytes = replyBytes + #job.outcome + #job.payload
    if replyBytes >= ${REPLY_CUTOFF_BYTES} then break end
  end
end
return reply`;

export function listDead(
  queue: RedisQueue,
  offset: number,
  limit: number,
  call: BackendCall,
): Promise<DeadRecord[]> {
  return queue.run(
    LIST_DEAD,
    queue.shared,
    [offset, limit],
    call,
    (reply) => {
      if (reply[0] !== "dead") return undefined;
      const records: DeadRecord[] = [];
      for (let at = 1; at < reply.length; at += 5) {
        const [id, diedAt, attempts, error, payload] = reply.slice(at, at + 5);
        records.push({ id, attempts, error, payload, diedAt: Number(diedAt) } as DeadRecord);
      }
      return records;
    },
    { atMost: REPLY_CUTOFF_BYTES + MAX_JOB_BYTES },
  );
}
