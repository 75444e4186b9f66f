import type { Verdict } from "../../idempotency/record.ts";
import type { Decision } from "../../limits/algorithms/algorithm.ts";
import { KEEP_PERMITS_LUA } from "../../limits/algorithms/concurrency.ts";
import type { BackendCall } from "../backend.ts";
import { type AdmitResult, markerKey, type Ticket } from "../store.ts";
import { CLOCK } from "./clock.lua.ts";
import type { RunScript } from "./connection.ts";
import { COUNTERS, encodeCheck } from "./counters.lua.ts";
import type { RedisCommand } from "./drivers/driver.ts";
import { INLINE_REPLY, MAX_INLINE_BYTES, readPayload } from "./payloads.ts";
import { encodeBatchCheck, RETURN_LEFTOVERS, TAKE_BATCHES } from "./prefetch.lua.ts";
import { RECORDS } from "./records.lua.ts";

/**
 * KEYS   a counter for each check; a block for each that has one; then, for a claim, the record and the token's
 *        release marker
 * ARGV   3 token; for a claim, 4 fingerprint, 5 lease, 6 ttl, 7 mode ("peek", "rerun", "rerun TOKEN" or "") and 8 the label
 *        after a "|" or else ""; with no claim, only 4 mode; then each check
 * Reply  verdict, its detail, attempt, now, "refused" if TIME was; then remaining, reset and wait for each
 *        check, where a wait of "never" is a cost that cannot fit; then the size of any batches
 *
 * The detail of "finished" is the payload or, for a large one, its size. A repeat of a call that took the claim
 * is "admitted" again and charged nothing. Its detail is when the first was charged, since a refund that is dated
 * later would take back another request's charge.
 *
 * The functions for records and permits are defined inside their branches, so that a plain check does not pay for them.
 * With no checks, the caller's time will do to date the claim, and saves a billed command.
 *
 * A script that fails keeps its earlier writes. So the record is written last, and the charges are undone if
 * any write is refused. MGET takes a key of another type for a missing one, so a new record is written with NX.
 * A block that cannot be written must not turn its refusal into a store failure, which might admit the request.
 */
const admitScript = (beforeDeciding = "", beforeCharging = ""): string => `${CLOCK}${COUNTERS}
local recordKey = tonumber(ARGV[5] or "") and KEYS[#KEYS - 1]
local token, mode = ARGV[3], ARGV[recordKey and 7 or 4]
local beforeChecks = recordKey and 8 or 4
local count = #ARGV - beforeChecks
local stored = redis.call("MGET", unpack(KEYS))
local verdict, detail, attempt, isNew = "admitted", "", 1, true
local writeClaim

if recordKey then
  ${RECORDS}
  local fingerprint, recordText = ARGV[4], stored[#KEYS - 1]
  local record = parse(recordText)
  if stored[#KEYS] then
    verdict, isNew = "released", false
  elseif record then
    isNew, attempt = false, record.attempt or 0
    if record.state == "unreadable" then
      verdict = "unreadable"
    elseif record.fingerprint ~= fingerprint then
      verdict, detail = "mismatch", record.fingerprint
    elseif record.state == "finished" then
      verdict, detail = "finished", #record.rest > ${MAX_INLINE_BYTES} and #record.rest or record.rest
    elseif record.token == token then
      detail = string.match(record.rest, "@(%d+)") or "0"
    elseif not leaseHasEnded(recordKey, record) then
      verdict = "running"
    elseif mode == "rerun" or mode == "rerun " .. record.token then
      isNew = true
      attempt = attempt + 1
    else
      verdict = "abandoned"
    end
  end
  writeClaim = isNew and function(now)
    local origin = (record and record.token or "") .. "@" .. now .. ARGV[8]
    return write(recordKey, "running", token, fingerprint, attempt, ARGV[5] + 0, ARGV[6] + 0, origin, not recordText)
  end
end
local isReplay = verdict ~= "admitted" and verdict ~= "released"

local now, timeRefused
if count > 0 then now, timeRefused = readTime() else now, timeRefused = ARGV[1] + 0, "" end
${beforeDeciding}
local reply, charges = { verdict, detail, attempt, now, timeRefused }, {}
local blockIndex = count
for index = 1, count do
  local algorithm, limit, window, cost, burst, flags, blockFor, endsAt = parseCheck(ARGV[beforeChecks + index])
  local applies = isNew or isReplay and string.find(flags, "r")
  local remaining, reset, wait, text, chargedReset, ttl =
    decide(algorithm, stored[index] or "", now, limit, window, applies and cost or 0, burst, KEYS[index], endsAt)
  if string.find(flags, "b") then
    blockIndex = blockIndex + 1
    local block = (stored[blockIndex] and tonumber(stored[blockIndex]) or 0) - now
    local mayBlock = blockFor > 0 and applies and mode ~= "peek" and not string.find(flags, "d")
    if mayBlock and block <= 0 and wait > 0 and cost <= burst then
      block = math.max(blockFor, wait)
      redis.pcall("SET", KEYS[blockIndex], now + block, "PX", block + slack)
    end
    if block > 0 then
      remaining = 0
      reset = math.max(reset, block)
      wait = math.max(wait, block)
    end
  end
  if cost > burst then wait = "never" end
  if not applies then
    wait = 0
  elseif wait == 0 then
    if cost > 0 then charges[#charges + 1] = { index, cost, chargedReset, window, text, ttl } end
  elseif not string.find(flags, "d") then
    reply[1], reply[2] = "limited", ""
  end
  reply[3 + index * 3], reply[4 + index * 3], reply[5 + index * 3] = math.max(0, remaining), reset, wait
end
if reply[1] == "limited" or mode == "peek" then return reply end
${beforeCharging}
if #charges == 0 and not writeClaim then return reply end

local started = 0
local function writeAll()
  for position = 1, #charges do
    local index, _, reset, window, text, ttl = unpack(charges[position], 1, 6)
    local key = KEYS[index]
    if text then
      redis.call("SET", key, text, "PX", (ttl or reset) + slack)
      started = position
    else
      ${KEEP_PERMITS_LUA}
      redis.call("ZREMRANGEBYSCORE", key, "-inf", now)
      redis.call("ZADD", key, now + window, token)
      started = position
      keepPermits(key, window)
    end
  end
  return not writeClaim or writeClaim(now)
end

local succeeded, result = pcall(writeAll)
if succeeded and result then
  for position = 1, #charges do
    local index, cost, reset = unpack(charges[position], 1, 3)
    reply[3 + index * 3] = reply[3 + index * 3] - cost
    reply[4 + index * 3] = reset
  end
  return reply
end

for position = 1, started do
  local index, text = charges[position][1], charges[position][5]
  if not text then redis.pcall("ZREM", KEYS[index], token)
  elseif stored[index] then redis.pcall("SET", KEYS[index], stored[index], "KEEPTTL")
  else redis.pcall("DEL", KEYS[index]) end
end
if not succeeded then return { err = type(result) == "table" and result.err or tostring(result) } end
reply[1] = "unreadable"
return reply`;

const ADMIT = admitScript();
const ADMIT_WITH_BATCHES = admitScript(RETURN_LEFTOVERS, TAKE_BATCHES);

type AdmitReply = [
  kind: Verdict["kind"],
  detail: string | number,
  attempt: number,
  at: number,
  timeRefused: string,
  ...unknown[],
];

const KINDS = [
  "admitted",
  "finished",
  "mismatch",
  "limited",
  "running",
  "abandoned",
  "unreadable",
  "released",
];

const TIME_REFUSED = {
  type: "warning",
  code: "time-refused",
  message: "edgeward: Redis refuses TIME in scripts, so limits follow each server's own clock",
} as const;

function modeOf({ peek, claim }: Ticket): string {
  if (peek) return "peek";
  if (!claim?.rerun) return "";
  return claim.rerunOf === undefined ? "rerun" : `rerun ${claim.rerunOf}`;
}

function argumentsOf(ticket: Ticket, hasBatches: boolean): RedisCommand {
  const { token, checks, claim } = ticket;
  const args = claim
    ? [
        token,
        claim.fingerprint,
        claim.leaseMs,
        claim.ttlMs,
        modeOf(ticket),
        claim.label ? `|${claim.label}` : "",
      ]
    : [token, modeOf(ticket)];
  for (const check of checks) args.push(hasBatches ? encodeBatchCheck(check) : encodeCheck(check));
  return args;
}

function keysOf({ token, checks, claim }: Ticket): string[] {
  const keys = checks.map((check) => check.key);
  for (const { blockKey } of checks) if (blockKey) keys.push(blockKey);
  if (claim) keys.push(claim.key, markerKey(claim, token));
  return keys;
}

/** Where in the reply a check's three numbers start. Batch sizes come after the last check's numbers. */
function positionOf(checkIndex: number): number {
  return 5 + checkIndex * 3;
}

export function admit(run: RunScript, ticket: Ticket, call: BackendCall): Promise<AdmitResult> {
  const { checks, claim } = ticket;
  const hasBatches = checks.some((check) => check.batch);
  const decode = (reply: unknown[]): AdmitResult | Promise<AdmitResult> | undefined => {
    if (!isAdmitReply(reply, checks.length, hasBatches)) return undefined;
    const [, detail, , , timeRefused] = reply;
    if (timeRefused) call.warn({ ...TIME_REFUSED });
    if (!claim || typeof detail !== "number") return toResult(ticket, reply, String(detail));
    const large = { key: claim.key, fingerprint: claim.fingerprint, bytes: detail };
    return readPayload(run, large, call).then((payload) => toResult(ticket, reply, payload));
  };
  const script = hasBatches ? ADMIT_WITH_BATCHES : ADMIT;
  return run(script, keysOf(ticket), argumentsOf(ticket, hasBatches), call, decode, claim && INLINE_REPLY);
}

function isAdmitReply(reply: unknown[], checkCount: number, hasBatches: boolean): reply is AdmitReply {
  const [kind, detail] = reply;
  const length = positionOf(checkCount) + (hasBatches && kind === "admitted" ? checkCount : 0);
  return KINDS.includes(kind as string) && typeof detail !== "object" && reply.length === length;
}

function toResult({ checks }: Ticket, reply: AdmitReply, detail: string): AdmitResult {
  const [kind, , attempt, at] = reply;
  const decisions = checks.map(({ limit }, index): Decision => {
    const start = positionOf(index);
    const wait = reply[start + 2] as number | "never";
    return {
      allowed: wait === 0,
      limit,
      remaining: reply[start] as number,
      resetMs: reply[start + 1] as number,
      retryAfterMs: wait === "never" ? Infinity : wait,
    };
  });
  const chargedAt = kind === "admitted" && detail ? Number(detail) : undefined;
  const sizesAt = positionOf(checks.length);
  const batchSizes = reply.length > sizesAt ? (reply.slice(sizesAt) as number[]) : undefined;
  return { verdict: toVerdict(kind, detail, attempt), decisions, at, chargedAt, batchSizes };
}

function toVerdict(kind: Verdict["kind"], detail: string, attempt: number): Verdict {
  if (kind === "admitted") return { kind, attempt };
  if (kind === "finished") return { kind, payload: detail };
  return kind === "mismatch" ? { kind, fingerprint: detail } : { kind };
}
