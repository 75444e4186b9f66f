/**
 * A sliding window, which never admits more than its limit in any span of that length. Hits are kept in at most 61
 * slots, each a sixtieth of the window wide. A slot's hits expire together, a window after the latest of them.
 *
 * A batch may be spent at any moment of its life, so it is dated at the end of that. The charges that follow it join its
 * slot, which adds at most three slots ahead of the clock.
 */
import type { Algorithm, Check, Decision } from "./algorithm.ts";
import { batchLifeMs } from "./batch.ts";

type Slot = readonly [latestAt: number, count: number];

function liveSlots(slots: readonly Slot[] | undefined, { windowMs }: Check, now: number): Slot[] {
  return slots?.filter(([latestAt]) => latestAt + windowMs > now) ?? [];
}

function slotNumber(at: number, { windowMs }: Check): number {
  return Math.floor(at / Math.ceil(windowMs / 60));
}

/** How far ahead of its time a charge may have been dated. */
export function maxAheadMs(check: Check): number {
  return check.prefetch ? batchLifeMs(check) : 0;
}

/** How far ahead of its time a check that has just been charged was dated. */
export function datedAheadMs(check: Check, { resetMs }: Decision): number {
  const aheadMs = check.algorithm === "sliding" ? resetMs - check.windowMs : 0;
  return Math.max(0, Math.min(aheadMs, batchLifeMs(check)));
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
    const at = Math.max(check.batch ? now + batchLifeMs(check) : now, newestAt);
    return slotNumber(newestAt, check) === slotNumber(at, check)
      ? [...slots.slice(0, -1), [at, newestCount + check.cost]]
      : [...slots, [at, check.cost]];
  },

  /**
   * A refund has to come out of its charge's own slot. Taking it from a later one would let another hit expire early,
   * which could exceed the limit. Taking it from an earlier one only keeps another hit counted for longer.
   *
   * Under prefetch, a charge may have joined one of the few slots that are ahead of `chargedAt`. Those are tried too,
   * from the oldest, unless the charge may have expired already. What is still owed then comes out of earlier slots.
   */
  refund(state, check, now, chargedAt = Infinity) {
    const slots = liveSlots(state, check, now).map(([latestAt, count]) => ({ latestAt, count }));
    const aheadMs = chargedAt + check.windowMs > now ? maxAheadMs(check) : 0;
    const [first, last] = [slotNumber(chargedAt, check), slotNumber(chargedAt + aheadMs, check)];
    const earlier = slots.filter(({ latestAt }) => slotNumber(latestAt, check) < first);
    const possible = slots
      .slice(earlier.length)
      .filter(({ latestAt }) => slotNumber(latestAt, check) <= last);
    let owed = check.cost;
    for (const slot of [...possible, ...earlier.reverse()]) {
      const taken = Math.min(owed, slot.count);
      owed -= taken;
      slot.count -= taken;
    }
    return slots.filter(({ count }) => count > 0).map(({ latestAt, count }) => [latestAt, count]);
  },
};

/**
 * A branch of `decide`, in `counters.lua.ts`.
 * In Redis the state is `used,at,count;at,count;...`: the total, the newest slot, and then the other slots from
 * the oldest. A usual check reads only the two ends.
 */
export const SLIDING_LUA = `
if algorithm == "sliding" then
  local at = now + (batchLife or 0)
  local used, newestAt, newestCount, older = string.match(text, "^(%d+),(%d+),(%d+);(.*)")
  local latest = used and newestAt + 0
  if not used or latest + window <= now then
    return limit, 0, 0, cost .. "," .. at .. "," .. cost .. ";", at + window - now
  end

  used = used + 0
  local firstLive = 1
  while firstLive < #older do
    local slotAt, count, after = string.match(older, "(%d+),(%d+);()", firstLive)
    if not slotAt or slotAt + window > now then break end
    used = used - count
    firstLive = after
  end
  if firstLive > 1 then older = string.sub(older, firstLive) end

  local excess = used + cost - limit
  local wait = 0
  if excess > 0 then
    for slotAt, count in string.gmatch(older .. newestAt .. "," .. newestCount .. ";", "(%d+),(%d+);") do
      excess = excess - count
      wait = slotAt + window - now
      if excess <= 0 then break end
    end
  end
  if cost == 0 then return limit - used, latest + window - now, wait end

  if latest > at then at = latest end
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
function refunds.sliding(text, now, chargedAt, window, cost, maxAhead)
  local newest, older = string.match(text, "^%d+,(%d+,%d+;)(.*)")
  local slotWidth = math.ceil(window / 60)
  local ahead = chargedAt and chargedAt + window > now and maxAhead or 0
  local slots, takingOrder, possible = {}, {}, 0
  for at, count in string.gmatch(newest and older .. newest or "", "(%d+),(%d+);") do
    if at + window > now then
      local slot, slotStart = { at = at + 0, count = count + 0 }, at - at % slotWidth
      table.insert(slots, slot)
      if not chargedAt or slotStart + slotWidth <= chargedAt then
        table.insert(takingOrder, 1, slot)
      elseif slotStart <= chargedAt + ahead then
        possible = possible + 1
        table.insert(takingOrder, possible, slot)
      end
    end
  end

  local owed = cost
  for _, slot in ipairs(takingOrder) do
    local taken = math.min(owed, slot.count)
    slot.count = slot.count - taken
    owed = owed - taken
  end

  local used, head, tail = 0, nil, ""
  for _, slot in ipairs(slots) do
    if slot.count > 0 then
      used = used + slot.count
      tail = tail .. (head or "")
      head = slot.at .. "," .. slot.count .. ";"
    end
  end
  return head and used .. "," .. head .. tail
end
`;
