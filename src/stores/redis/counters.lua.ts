/**
 * The limit algorithms, mirrored by memory/algorithms.ts. Each takes the stored text ("" for none, and text
 * that it cannot read counts as none) and returns
 *
 *     remaining, reset, wait, the text to store if the check is charged, the reset in that case
 *
 * - sliding: `used,at,count;at,count;...` is the total, the newest slot, then the other slots from the oldest.
 *   A usual check reads only the two ends. There are at most 61 slots.
 * - bucket: `at,debt,rate`. The debt can pass the 14 digits that Lua prints by itself.
 * - fixed: `start,used`.
 * - concurrency: a sorted set of tokens, scored by when each permit lapses.
 */
export const COUNTERS = `
local algorithms = {}

function algorithms.sliding(text, now, limit, window, cost)
  local used, newestAt, newestCount, older = string.match(text, "^(%d+),(%d+),(%d+);(.*)")
  if not used or newestAt + window <= now then
    return limit, 0, 0, cost .. "," .. now .. "," .. cost .. ";", window
  end

  local firstLive = 1
  for at, count, after in string.gmatch(older, "(%d+),(%d+);()") do
    if at + window > now then break end
    used = used - count
    firstLive = after
  end
  if firstLive > 1 then older = string.sub(older, firstLive) end

  local excess = used + cost - limit
  local wait = 0
  if excess > 0 then
    for at, count in string.gmatch(older .. newestAt .. "," .. newestCount .. ";", "(%d+),(%d+);") do
      excess = excess - count
      wait = at + window - now
      if excess <= 0 then break end
    end
  end

  local latest = newestAt + 0
  local at = math.max(now, latest)
  local slotWidth = math.ceil(window / 60)
  if at - at % slotWidth > latest then
    older = older .. newestAt .. "," .. newestCount .. ";"
    newestCount = 0
  end
  local charged = (used + cost) .. "," .. at .. "," .. (newestCount + cost) .. ";" .. older
  return limit - used, latest + window - now, wait, charged, at + window - now
end

function algorithms.bucket(text, now, limit, window, cost, burst)
  local storedAt, debt, rate = string.match(text, "^(%d+),(%d+),([1-9]%d*)$")
  if not rate then storedAt, debt, rate = 0, 0, limit end
  local at = math.max(now, storedAt + 0)
  debt = math.max(0, debt - (at - storedAt) * rate)
  local charged = debt + cost * window
  local function drain(amount, perMs)
    return amount > 0 and at - now + math.ceil(amount / perMs) or 0
  end
  return burst - math.ceil(debt / window), drain(debt, rate), drain(charged - burst * window, rate),
    string.format("%.0f,%.0f,%.0f", at, charged, limit), drain(charged, limit)
end

function algorithms.fixed(text, now, limit, window, cost)
  local start, used = string.match(text, "^(%d+),(%d+)$")
  if not used or start + window <= now then start, used = now - now % window, 0 end
  local ends = start + window - now
  return limit - used, used + 0 > 0 and ends or 0, used + cost > limit and ends or 0,
    start .. "," .. (used + cost), ends
end

function algorithms.concurrency(_, now, limit, _, cost, _, key)
  local used = redis.call("ZCOUNT", key, "(" .. now, "+inf")
  return limit - used, used > 0 and 1000 or 0, used + cost > limit and 1000 or 0, nil, 1000
end
`;

/** Makes a set of permits last for at least `lease` more, without cutting short a longer one. */
export const PERMITS = `
local function keepPermits(key, lease)
  if redis.call("PTTL", key) < lease + slack then redis.call("PEXPIRE", key, lease + slack) end
end
`;
