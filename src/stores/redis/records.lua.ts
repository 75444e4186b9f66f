import type { RecordOwner } from "../../idempotency/record.ts";

/** `rest` is that of a running record, or else empty. */
export function toOwner(token: string, rest: string): RecordOwner {
  const [, startedAt, label] = /@(\d*)(?:\|(.*))?$/s.exec(rest) ?? [];
  return { token, startedAt: Number(startedAt) || undefined, label };
}

/**
 * Reading and writing a record:
 *
 *     1|state|token|fingerprint|attempt|leaseEndsAt|expiresAt|idleTtl|rest
 *
 * `state` is "running", where `rest` is `previousToken@chargedAt` and perhaps `|label`, or "finished", where it is the payload,
 * which no script looks into. A lease has ended once the key's PTTL has fallen to `idleTtl`, which
 * needs neither TIME nor any caller's clock. The two dates are 0 unless the writer had the `now` option.
 *
 * `parse` returns nil for no record, and a state of "unreadable" for one in any other format.
 * `write` returns nil if `onlyIfNew` is set and the key exists.
 */
export const RECORDS = `
local function parse(text)
  if not text then return nil end
  local state, token, fingerprint, attempt, leaseEndsAt, expiresAt, idleTtl, rest =
    string.match(text, "^1|(%l+)|([^|]*)|([^|]*)|(%d+)|(%d+)|(%d+)|(%d+)|()")
  if state ~= "running" and state ~= "finished" then return { state = "unreadable" } end
  if clock and expiresAt ~= "0" and tonumber(expiresAt) <= clock then return nil end
  return {
    state = state, token = token, fingerprint = fingerprint, attempt = attempt + 0,
    leaseEndsAt = leaseEndsAt + 0, expiresAt = expiresAt + 0, idleTtl = idleTtl + 0,
    rest = string.sub(text, rest)
  }
end

local function leaseHasEnded(key, record)
  if clock and record.expiresAt > 0 then return record.leaseEndsAt <= clock end
  return redis.call("PTTL", key) <= record.idleTtl
end

local function write(key, state, token, fingerprint, attempt, lease, ttl, rest, onlyIfNew)
  ttl = math.max(ttl, lease)
  local dates = clock and (clock + lease) .. "|" .. (clock + ttl) or "0|0"
  local text = table.concat({ "1", state, token, fingerprint, attempt, dates, ttl + slack - lease, rest }, "|")
  if onlyIfNew then return redis.call("SET", key, text, "PX", ttl + slack, "NX") end
  return redis.call("SET", key, text, "PX", ttl + slack)
end
`;

/** Follows `RECORDS`, in a script that reports on a record. */
export const RECORD_STATE = `
local function stateOf(key, record)
  return record.state == "running" and leaseHasEnded(key, record) and "abandoned" or record.state
end
`;
