import type { CallScope } from "../call-scope.ts";
import type { Check } from "../store.ts";
import { decodeDone } from "./claims.ts";
import { CLOCK } from "./clock.lua.ts";
import type { RunScript } from "./connection.ts";

/**
 * KEYS   the counters, in the formats of counters.lua.ts
 * ARGV   3 when the cost was charged ("" for the latest charges), then "algorithm window cost" for each
 * Reply  "done"
 *
 * What has expired or drained since the charge is not given back again. Not safe to run twice.
 */
const REFUND = `${CLOCK}
local now, chargedAt = readTime(), tonumber(ARGV[3])
local refunds = {}

function refunds.sliding(text, window, cost)
  local newest, older = string.match(text, "^%d+,(%d+,%d+;)(.*)")
  local slots, width = {}, math.ceil(window / 60)
  for at, count in string.gmatch(newest and older .. newest or "", "(%d+),(%d+);") do
    if at + window > now then table.insert(slots, 1, { at + 0, count + 0 }) end
  end
  local used, first, rest = 0, nil, ""
  for _, slot in ipairs(slots) do
    local at, count = unpack(slot)
    if not chargedAt or math.floor(at / width) <= math.floor(chargedAt / width) then
      count, cost = math.max(0, count - cost), math.max(0, cost - count)
    end
    if count > 0 then
      used = used + count
      if first then rest = at .. "," .. count .. ";" .. rest else first = at .. "," .. count .. ";" end
    end
  end
  return first and used .. "," .. first .. rest
end

function refunds.bucket(text, window, cost)
  local storedAt, debt, rate = string.match(text, "^(%d+),(%d+),([1-9]%d*)$")
  if not rate then return nil end
  local at = math.max(now, storedAt + 0)
  local undrained = math.max(0, cost * window - math.max(0, at - (chargedAt or at)) * rate)
  return string.format("%.0f,%.0f,%.0f", at, math.max(0, debt - (at - storedAt) * rate - undrained), rate + 0)
end

function refunds.fixed(text, window, cost)
  local start, used = string.match(text, "^(%d+),(%d+)$")
  if not used or chargedAt and chargedAt < start + 0 then return text end
  return start .. "," .. math.max(0, used - cost)
end

for index, text in ipairs(redis.call("MGET", unpack(KEYS))) do
  if text then
    local algorithm, window, cost = string.match(ARGV[3 + index], "(%l+) (%d+) (%d+)")
    text = refunds[algorithm](text, window + 0, cost + 0)
    if text then redis.call("SET", KEYS[index], text, "KEEPTTL") else redis.call("DEL", KEYS[index]) end
  end
end
return { "done" }`;

export async function refund(
  run: RunScript,
  checks: readonly Check[],
  chargedAt: number | undefined,
  scope: CallScope,
): Promise<void> {
  const keys = checks.map((check) => check.key);
  const args = checks.map(({ algorithm, windowMs, cost }) => `${algorithm} ${windowMs} ${cost}`);
  await run(REFUND, keys, [chargedAt ?? "", ...args], scope, decodeDone);
}

const RESET = `
redis.call("DEL", KEYS[1])
return { "done" }`;

export async function reset(run: RunScript, key: string, scope: CallScope): Promise<void> {
  await run(RESET, [key], [], scope, decodeDone);
}
