/** The limit algorithms in Lua. Each one's source is in its module, beside its rule. */
import type { Check } from "../../limits/algorithms/algorithm.ts";
import { BUCKET_LUA, BUCKET_REFUND_LUA } from "../../limits/algorithms/bucket.ts";
import { CONCURRENCY_LUA } from "../../limits/algorithms/concurrency.ts";
import { FIXED_LUA, FIXED_REFUND_LUA } from "../../limits/algorithms/fixed.ts";
import { PERIOD_LUA, PERIOD_REFUND_LUA } from "../../limits/algorithms/period.ts";
import { maxAheadMs, SLIDING_LUA, SLIDING_REFUND_LUA } from "../../limits/algorithms/sliding.ts";

/** As `parseCheck` reads it. The flags are "d" for dryRun, "r" for countReplays and "b" if it has a block's key. */
export function encodeCheck(check: Check): string {
  const { algorithm, limit, windowMs, cost, burst, period, blockForMs = 0 } = check;
  const flags = `${check.dryRun ? "d" : ""}${check.countReplays ? "r" : ""}${check.blockKey ? "b" : ""}`;
  return period
    ? `period ${limit} ${period.keptForMs} ${cost} ${burst} ${flags} ${blockForMs} ${period.endsAt}`
    : `${algorithm} ${limit} ${windowMs} ${cost} ${burst} ${flags} ${blockForMs} 0`;
}

/** As `refundAll` reads it. */
export function encodeRefund(check: Check): string {
  const { algorithm, windowMs, cost, period } = check;
  return `${period ? "period" : algorithm} ${windowMs} ${cost} ${maxAheadMs(check)}`;
}

/**
 * `decide` takes a counter's stored text, which is "" for a new counter. Text that it cannot read counts as a new counter
 * too. It returns
 *
 *     remaining, reset, wait, and for a check that is charged: the text to store, the reset, and the expiry if it differs
 *
 * A cost of 0 only reads the counter, and may get no text.
 *
 * `endsAt` is the end of a period, and `batchLife` is given for a prefetched batch. Each algorithm is a branch, which is
 * cheaper than a function of its own, because Redis creates a script's functions again on every run.
 */
export const COUNTERS = `
local function decide(algorithm, text, now, limit, window, cost, burst, key, endsAt, batchLife)
${SLIDING_LUA}${BUCKET_LUA}${FIXED_LUA}${PERIOD_LUA}${CONCURRENCY_LUA}
end

local function parseCheck(text)
  local algorithm, limit, window, cost, burst, flags, blockFor, endsAt =
    string.match(text, "(%l+) (%d+) (%d+) (%d+) (%d+) (%l*) (%d+) (%d+)")
  return algorithm, limit + 0, window + 0, cost + 0, burst + 0, flags, blockFor + 0, endsAt + 0
end
`;

/**
 * `refunds[name](text, now, chargedAt, window, cost, maxAhead)` returns the text to store, or nil to delete the counter.
 * Without `chargedAt`, the latest charges are taken back.
 *
 * `refundAll` refunds each of `keys`, whose `encodeRefund` stands in ARGV from `firstArgument` on.
 */
export const REFUNDS = `
local refunds = {}
${SLIDING_REFUND_LUA}${BUCKET_REFUND_LUA}${FIXED_REFUND_LUA}${PERIOD_REFUND_LUA}
local function refundAll(keys, firstArgument, chargedAt)
  local now = readTime()
  for index, text in ipairs(redis.call("MGET", unpack(keys))) do
    if text then
      local algorithm, window, cost, maxAhead = string.match(ARGV[firstArgument + index - 1], "(%l+) (%d+) (%d+) (%d+)")
      local left = refunds[algorithm](text, now, chargedAt, window + 0, cost + 0, maxAhead + 0)
      if left then redis.call("SET", keys[index], left, "KEEPTTL") else redis.call("DEL", keys[index]) end
    end
  end
end
`;
