/**
 * The start of every script.
 *
 * ARGV[1] is the caller's time, and ARGV[2] is "caller" if the `now` option is set, or else "store".
 * `clock` is the caller's time only in the first case. Keys then outlive their meaning by `slack`, because
 * Redis expires them by a clock that need not agree.
 *
 * `readTime` gives the time that counters follow, and "refused" if the server would not tell its own.
 */
export const CLOCK = `
local clock = ARGV[2] == "caller" and tonumber(ARGV[1])
local slack = clock and 60000 or 0

local function readTime()
  if clock then return clock, "" end
  local time = redis.pcall("TIME")
  if not time[1] then return tonumber(ARGV[1]), "refused" end
  return time[1] * 1000 + math.floor(time[2] / 1000), ""
end
`;
