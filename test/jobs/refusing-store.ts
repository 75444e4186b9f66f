/**
 * The real job scripts on the local Redis, with refusals that its `refuse-write` fault cannot express: several
 * writes in one script, or the writes to one key. Nothing is resent, so a test sees each half-way state.
 */
import { StoreError } from "edgeward";
import { redisJobBackend } from "../../src/jobs/redis/backend.ts";

let prefixes = 0;

function prelude(condition) {
  return `local real = redis
    local nth = 0
    local function call(name, key, ...)
      local isDelete = name == "DEL" or name == "HDEL" or name == "ZREM"
      if isDelete or string.find(" SET HSET ZADD INCRBY HINCRBY ", " " .. name .. " ", 1, true) then
        nth = nth + 1
        if ${condition} then
          real.call("INCR", KEYS[1] .. ":refusals")
          error("max single record size exceeded", 0)
        end
      end
      return real.call(name, key, ...)
    end
    local redis = { call = call, pcall = real.pcall }
  `;
}

/** Set `refuseIf` to a Lua condition on `nth`, `key` and `isDelete`. Move `now` to let time pass. */
export function refusingStore(server) {
  const prefix = `refusing${++prefixes}`;
  const control = {
    now: 1e12,
    refuseIf: "false",
    key: (part) => `${prefix}:{queue:q}:${part}`,
    refusals: async () => Number(await server.command("GET", control.key("due:refusals"))),
  };

  async function run(script, keys, args, _call, decode) {
    const operands = [keys.length, ...keys, control.now, "caller", ...args];
    const reply = await server
      .command("EVAL", prelude(control.refuseIf) + script, ...operands)
      .catch((error) => {
        throw error.message.includes("record size") ? new StoreError("rejected", error.message) : error;
      });
    return decode(reply);
  }

  return { control, store: redisJobBackend({ prefix, now: () => control.now, run }, 80 * 2 ** 20) };
}
