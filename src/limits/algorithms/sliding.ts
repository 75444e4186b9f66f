/**
 * A sliding window, which never admits more than its limit in any span of that length. Hits are kept in at most 61
 * slots, each a sixtieth of the window wide. A slot's hits expire together, a window after the latest of them.
 */
import type { Algorithm, Check } from "./algorithm.ts";

type Slot = readonly [latestAt: number, count: number];

function liveSlots(slots: readonly Slot[] | undefined, { windowMs }: Check, now: number): Slot[] {
  return slots?.filter(([latestAt]) => latestAt + windowMs > now) ?? [];
}

function slotNumber(at: number, { windowMs }: Check): number {
  return Math.floor(at / Math.ceil(windowMs / 60));
}

/** The state is the slots, from the oldest. */
export const sliding: Algorithm<readonly Slot[]> = {
  read(state, check, now) {
    const { limit, windowMs, cost } = check;
    const slots = liveSlots(state, check, now);
    const used = slots.reduce((sum, [, count]) => sum + count, 0);
    let excess = used + cost - limit;
    let waitMs = 0;
    for (const [latestAt, count] of slots) {
      if (excess <= 0) break;
      excess -= count;
      waitMs = latestAt + windowMs - now;
    }
    const newest = slots.at(-1);
    return { remaining: limit - used, resetMs: newest ? newest[0] + windowMs - now : 0, waitMs };
  },

  charge(state, check, now) {
    const slots = liveSlots(state, check, now);
    const [newestAt, newestCount] = slots.at(-1) ?? [0, 0];
    // A clock that has gone back must not put the slots out of order.
    const at = Math.max(now, newestAt);
    return slotNumber(newestAt, check) === slotNumber(at, check)
      ? [...slots.slice(0, -1), [at, newestCount + check.cost]]
      : [...slots, [at, check.cost]];
  },

  refund(state, check, now, chargedAt = Infinity) {
    let owed = check.cost;
    const kept: Slot[] = [];
    for (const [latestAt, count] of liveSlots(state, check, now).reverse()) {
      const isLater = slotNumber(latestAt, check) > slotNumber(chargedAt, check);
      const taken = isLater ? 0 : Math.min(owed, count);
      owed -= taken;
      if (count > taken) kept.unshift([latestAt, count - taken]);
    }
    return kept;
  },
};

/**
 * In Redis the state is `used,at,count;at,count;...`: the total, the newest slot, and then the other slots from
 * the oldest. A usual check reads only the two ends.
 */
export const SLIDING_LUA = `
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
`;

export const SLIDING_REFUND_LUA = `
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
`;
