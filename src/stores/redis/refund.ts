import type { CallScope } from "../call-scope.ts";
import type { Check } from "../store.ts";
import { CLOCK } from "./clock.lua.ts";
import type { RunScript } from "./connection.ts";
import { decodeDone } from "./replies.ts";

/**
 * `refundAll` takes a cost back from each of `keys`, which are counters in the formats of counters.lua.ts.
 * Their "algorithm window cost" stand in ARGV from `firstArgument` on. Without `chargedAt`, the latest charges
 * are taken back. What has expired or drained since the charge is not given back again.
 */
export const REFUNDS = `
local refunds = {}

function refunds.sliding(text, now, chargedAt, window, cost)
  local newest, older = string.match(text, "^%d+,(%d+,%d+;)(.*)")
  local newestFirst = {}
  for at, count in string.gmatch(newest and older .. newest or "", "(%d+),(%d+);") do
    if at + window > now then table.insert(newestFirst, 1, { at = at + 0, count = count + 0 }) end
  end

  local slotWidth = math.ceil(window / 60)
  local owed, used, head, tail = cost, 0, nil, ""
  for _, slot in ipairs(newestFirst) do
    local count = slot.count
    if not chargedAt or math.floor(slot.at / slotWidth) <= math.floor(chargedAt / slotWidth) then
      local taken = math.min(owed, count)
      count = count - taken
      owed = owed - taken
    end
    if count > 0 then
      used = used + count
      local kept = slot.at .. "," .. count .. ";"
      if head then tail = kept .. tail else head = kept end
    end
  end
  return head and used .. "," .. head .. tail
end

function refunds.bucket(text, now, chargedAt, window, cost)
  local storedAt, debt, rate = string.match(text, "^(%d+),(%d+),([1-9]%d*)$")
  if not rate then return nil end
  local at = math.max(now, storedAt + 0)
  local undrained = math.max(0, cost * window - math.max(0, at - (chargedAt or at)) * rate)
  return string.format("%.0f,%.0f,%.0f", at, math.max(0, debt - (at - storedAt) * rate - undrained), rate + 0)
end

function refunds.fixed(text, now, chargedAt, window, cost)
  local start, used = string.match(text, "^(%d+),(%d+)$")
  if not used or chargedAt and chargedAt < start + 0 then return text end
  return start .. "," .. math.max(0, used - cost)
end

local function refundAll(keys, firstArgument, chargedAt)
  local now = readTime()
  for index, text in ipairs(redis.call("MGET", unpack(keys))) do
    if text then
      local algorithm, window, cost = string.match(ARGV[firstArgument + index - 1], "(%l+) (%d+) (%d+)")
      local left = refunds[algorithm](text, now, chargedAt, window + 0, cost + 0)
      if left then redis.call("SET", keys[index], left, "KEEPTTL") else redis.call("DEL", keys[index]) end
    end
  end
end
`;

export function encodeRefund({ algorithm, windowMs, cost }: Check): string {
  return `${algorithm} ${windowMs} ${cost}`;
}

/**
 * KEYS   the counters
 * ARGV   3 when the cost was charged ("" for the latest charges), then "algorithm window cost" for each
 * Reply  "done"
 *
 * It is not safe to run twice.
 */
const REFUND = `${CLOCK}${REFUNDS}
refundAll(KEYS, 4, tonumber(ARGV[3]))
return { "done" }`;

export async function refund(
  run: RunScript,
  checks: readonly Check[],
  chargedAt: number | undefined,
  scope: CallScope,
): Promise<void> {
  const keys = checks.map((check) => check.key);
  await run(REFUND, keys, [chargedAt ?? "", ...checks.map(encodeRefund)], scope, decodeDone);
}

const RESET = `
redis.call("DEL", KEYS[1])
return { "done" }`;

export async function reset(run: RunScript, key: string, scope: CallScope): Promise<void> {
  await run(RESET, [key], [], scope, decodeDone);
}
