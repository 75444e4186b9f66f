/** The scripts that only read. They are scripts because a replica may answer a plain read with older data. */
import type { CallScope } from "../../store/call-scope.ts";
import type { DeadRecord, JobCounts, JobRecord } from "../store.ts";
import { JOBS } from "./jobs.lua.ts";
import type { RedisQueue } from "./keys.ts";

/**
 * KEYS   6 the job's result
 * ARGV   3 id
 * Reply  "absent", "unreadable", or state, attempts, owner, progress, and the result or error
 */
const INSPECT = `${JOBS}
local job = parse(redis.call("HGET", JOBS, ARGV[3]) or unexpired(redis.call("GET", KEYS[6])))
if not job or job.state == "unreadable" then return { job and job.state or "absent" } end
return { job.state, job.attempts, job.owner, job.progress, job.outcome }`;

const STATES: unknown[] = ["queued", "running", "done", "dead"];

export function inspect(
  queue: RedisQueue,
  id: string,
  scope: CallScope,
): Promise<JobRecord | "absent" | "unreadable"> {
  return queue.run(INSPECT, [...queue.shared, queue.resultKey(id)], [id], scope, (reply) => {
    const [state, attempts, owner, progress, outcome] = reply;
    if (state === "absent" || state === "unreadable") return state;
    return STATES.includes(state) ? ({ state, attempts, owner, progress, outcome } as JobRecord) : undefined;
  });
}

/**
 * KEYS   only the queue's
 * Reply  "counts", the jobs that are due, delayed, running and dead, and how long the first has been due
 */
const COUNTS = `${JOBS}
local now = readTime()
local due = redis.call("ZCOUNT", DUE, "-inf", whole(now))
local age = due > 0 and now - redis.call("ZRANGE", DUE, 0, 0, "WITHSCORES")[2] or 0
local delayed = redis.call("ZCARD", DUE) - due
return { "counts", due, delayed, redis.call("ZCARD", RUNNING), redis.call("ZCARD", DEAD), whole(age) }`;

export function counts(queue: RedisQueue, scope: CallScope): Promise<JobCounts> {
  return queue.run(COUNTS, queue.shared, [], scope, ([tag, queued, delayed, running, dead, age]) =>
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
local reply = { "dead" }
local page = redis.call("ZREVRANGE", DEAD, ARGV[3], whole(ARGV[3] + ARGV[4] - 1), "WITHSCORES")
for index = 1, #page, 2 do
  local id = page[index]
  local stored = redis.call("HMGET", JOBS, id, id .. ":payload")
  local job = parse(stored[1])
  if job and job.state == "dead" then
    for _, value in ipairs({ id, whole(page[index + 1] + 0), job.attempts, job.outcome, stored[2] or "" }) do
      reply[#reply + 1] = value
    end
  end
end
return reply`;

export function listDead(
  queue: RedisQueue,
  offset: number,
  limit: number,
  scope: CallScope,
): Promise<DeadRecord[]> {
  return queue.run(LIST_DEAD, queue.shared, [offset, limit], scope, (reply) => {
    if (reply[0] !== "dead") return undefined;
    const records: DeadRecord[] = [];
    for (let at = 1; at < reply.length; at += 5) {
      const [id, diedAt, attempts, error, payload] = reply.slice(at, at + 5);
      records.push({ id, attempts, error, payload, diedAt: Number(diedAt) } as DeadRecord);
    }
    return records;
  });
}
