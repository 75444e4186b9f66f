/** Stands in for `fetch`, so that all of the real store runs: batches, deadlines, resends and scripts. */
import { createSlowLink } from "../internals.ts";
import { BUSY_MS, STORE_TIMEOUT_MS } from "./conditions.ts";
import { emptyRedis } from "./redis.ts";

/** Nothing listens on port 0, and no call leaves the simulator. */
export const CREDENTIALS = { url: "http://127.0.0.1:0", token: "simulated" };

const RECORD_TOO_LARGE = "ERR max single record size exceeded";
/** A record that is too large stays so, whereas these errors pass. */
const PASSING_ERRORS = ["OOM command not allowed when used memory > 'maxmemory'.", "ERR write failed"];
const LATE_MS = STORE_TIMEOUT_MS * 1.2;

export async function createNetwork(world, condition, tally) {
  const { latencyMs, bytesPerSecond, stallRate, maxRecordBytes, spell } = condition;
  const redis = await emptyRedis(condition.keyLocking);
  const links = bytesPerSecond < Infinity && {
    up: createSlowLink(bytesPerSecond),
    down: createSlowLink(bytesPerSecond),
  };
  const network = { fetch, bytesUploaded: 0 };

  function refusalFor(command, fault) {
    const isTooLarge = command.some((argument) => argument.length > maxRecordBytes);
    if (isTooLarge) return { nth: undefined, error: RECORD_TOO_LARGE };
    if (fault === "refuse-write")
      return { nth: world.pick(undefined, 1, 2, 3, 4, 5), error: world.pick(...PASSING_ERRORS) };
    return undefined;
  }

  /** The way there and back, outside every instance. Returns `undefined` if no reply comes. */
  async function travel(body, fault, hangUp) {
    if (fault === "lost") return undefined;
    await world.sleep(latencyMs);
    if (fault === "unreachable") return new TypeError("fetch failed", { cause: { code: "ECONNREFUSED" } });
    network.bytesUploaded += body.length;
    if (links && !(await links.up.carry(body.length, hangUp))) return undefined;
    const { refusedWrites } = redis.counts;
    const reply = await redis.answer(body, (command) => refusalFor(command, fault));
    if (redis.counts.refusedWrites > refusedWrites) tally("calls with a refused write");
    if (links && !(await links.down.carry(reply.length, hangUp))) return undefined;
    await world.sleep(fault === "late" ? LATE_MS : latencyMs);
    return new Response(reply);
  }

  /** Half of the stalls begin before the call has left, as they do while a connection is being made. */
  function maybeStall(process) {
    if (world.now >= BUSY_MS || !world.chance(stallRate)) return;
    tally("stalls");
    const forMs = world.between(STORE_TIMEOUT_MS / 2, STORE_TIMEOUT_MS * 2.5);
    world.schedule(world.outside, world.pick(0, latencyMs), () => world.pause(process, forMs));
  }

  function fetch(_url, { body, signal }) {
    const process = world.current;
    const hangUp = new AbortController();
    const fault = spell && world.now >= spell.from && world.now < spell.until ? spell.kind : undefined;
    tally(`calls ${fault ? `that met "${fault}"` : "that met no passing fault"}`);
    maybeStall(process);
    return new Promise((resolve, reject) => {
      signal?.addEventListener("abort", () => {
        world.schedule(world.outside, latencyMs, () => hangUp.abort());
        reject(signal.reason);
      });
      const deliver = (outcome) => (outcome instanceof Error ? reject(outcome) : resolve(outcome));
      const leave = async () => {
        const outcome = await travel(body, fault, hangUp.signal);
        if (outcome) world.schedule(process, 0, () => deliver(outcome));
      };
      world.schedule(process, 0, () => signal?.aborted || world.schedule(world.outside, 0, leave));
    });
  }

  return network;
}
