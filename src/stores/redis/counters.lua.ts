/** The limit algorithms, as two tables of Lua functions. Each one's source is in its module, beside its rule. */
import { BUCKET_LUA, BUCKET_REFUND_LUA } from "../../limits/algorithms/bucket.ts";
import { CONCURRENCY_LUA } from "../../limits/algorithms/concurrency.ts";
import { FIXED_LUA, FIXED_REFUND_LUA } from "../../limits/algorithms/fixed.ts";
import { SLIDING_LUA, SLIDING_REFUND_LUA } from "../../limits/algorithms/sliding.ts";

/**
 * `algorithms[name](text, now, limit, window, cost, burst, key)` takes a counter's stored text, which is "" for a new
 * counter. Text that it cannot read counts as a new counter too. It returns
 *
 *     remaining, reset, wait, the text to store if the check is charged, the reset in that case
 */
export const COUNTERS = `
local algorithms = {}
${SLIDING_LUA}${BUCKET_LUA}${FIXED_LUA}${CONCURRENCY_LUA}`;

/**
 * `refunds[name](text, now, chargedAt, window, cost)` returns the text to store, or nil to delete the counter.
 * Without `chargedAt`, the latest charges are taken back.
 *
 * `refundAll` refunds each of `keys`, whose "algorithm window cost" stand in ARGV from `firstArgument` on.
 */
export const REFUNDS = `
local refunds = {}
${SLIDING_REFUND_LUA}${BUCKET_REFUND_LUA}${FIXED_REFUND_LUA}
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
