/** Makes a write fail in the middle of a script, by giving the script a `redis` of its own. */

export interface WriteRefusal {
  /** Which write of each script fails, from 1. Without it, every write that adds data fails. */
  nth: number | undefined;
  error: string;
}

const ADDS_DATA = `
  APPEND BITFIELD BITOP COPY DECR DECRBY GEOADD GEOSEARCHSTORE GETSET HINCRBY HINCRBYFLOAT HMSET HSET HSETEX
  HSETNX INCR INCRBY INCRBYFLOAT LINSERT LMOVE LPUSH LPUSHX LSET MSET MSETNX PFADD PFMERGE PSETEX RESTORE
  RPOPLPUSH RPUSH RPUSHX SADD SDIFFSTORE SET SETBIT SETEX SETNX SETRANGE SINTERSTORE SMOVE SUNIONSTORE XADD
  ZADD ZDIFFSTORE ZINCRBY ZINTERSTORE ZRANGESTORE ZUNIONSTORE`;
const ADDS_NO_DATA = `
  DEL EXPIRE EXPIREAT FLUSHALL FLUSHDB GETDEL GETEX HDEL HEXPIRE HGETDEL HPERSIST HPEXPIRE LMPOP LPOP LREM
  LTRIM PERSIST PEXPIRE PEXPIREAT RENAME RENAMENX RPOP SPOP SREM UNLINK XACK XDEL XTRIM ZMPOP ZPOPMAX ZPOPMIN
  ZREM ZREMRANGEBYLEX ZREMRANGEBYRANK ZREMRANGEBYSCORE`;

/** Every byte is escaped, so that no text can end the literal. */
function luaString(text: string): string {
  return `"${Array.from(Buffer.from(text), (byte) => `\\${byte}`).join("")}"`;
}

/**
 * Lua to put before a script, on one line so that errors keep their line numbers. Each refusal adds one to
 * the key `tally`: the reply cannot show it, since a script may catch the error.
 */
export function refusingPrelude({ nth, error }: WriteRefusal, tally: string): string {
  const writes = nth === undefined ? ADDS_DATA : ADDS_DATA + ADDS_NO_DATA;
  // The engine puts "ERR" before the message of an error that a script raises.
  const raised = error.replace(/^ERR /, "");
  return `
    local redis = (function(real)
      local nth = ${nth ?? "nil"}
      local seen = 0
      local function refuses(name)
        if not string.find(" ${writes} ", " " .. string.upper(tostring(name)) .. " ", 1, true) then return false end
        seen = seen + 1
        if nth and seen ~= nth then return false end
        real.call("INCR", ${luaString(tally)})
        return true
      end
      return setmetatable({
        call = function(...)
          if refuses((...)) then error(${luaString(raised)}, 0) end
          return real.call(...)
        end,
        pcall = function(...)
          if refuses((...)) then return { err = ${luaString(error)} } end
          return real.pcall(...)
        end,
      }, { __index = real })
    end)(redis);
  `.replace(/\s+/g, " ");
}
