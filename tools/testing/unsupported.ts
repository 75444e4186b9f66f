/**
 * Commands that have no meaning over REST. Upstash refuses them too, and here they would block or change
 * the one connection that all requests share.
 */
import type { Command } from "./engines/engine.ts";

const BLOCKS = "it blocks";
const NAMES_BY_REASON = {
  [BLOCKS]: "BLPOP BRPOP BRPOPLPUSH BLMOVE BLMPOP BZPOPMIN BZPOPMAX BZMPOP WAIT WAITAOF",
  "it streams its replies":
    "SUBSCRIBE PSUBSCRIBE SSUBSCRIBE UNSUBSCRIBE PUNSUBSCRIBE SUNSUBSCRIBE MONITOR SYNC PSYNC REPLCONF",
  "a transaction is one request to /multi-exec": "MULTI EXEC DISCARD WATCH UNWATCH",
  "it needs a connection of its own": "AUTH HELLO SELECT CLIENT RESET QUIT READONLY READWRITE ASKING",
  "it would take the server away": "SHUTDOWN REPLICAOF SLAVEOF FAILOVER",
};

const REASONS = new Map(
  Object.entries(NAMES_BY_REASON).flatMap(([reason, names]) =>
    names.split(" ").map((name) => [name, reason]),
  ),
);

/** Looks only at the options, since a group, a consumer or a stream may be named "block". */
function readsBlocking(name: string, command: Command): boolean {
  if (name !== "XREAD" && name !== "XREADGROUP") return false;
  for (let at = 1; at < command.length; at++) {
    const word = String(command[at]).toUpperCase();
    if (word === "BLOCK") return true;
    if (word === "STREAMS") break;
    if (word === "GROUP") at += 2;
  }
  return false;
}

/** The error reply for such a command. `name` is its name in upper case. */
export function unsupported(name: string, command: Command): Error | undefined {
  const reason = readsBlocking(name, command) ? BLOCKS : REASONS.get(name);
  return reason === undefined ? undefined : new Error(`ERR ${name} is not supported over REST: ${reason}`);
}
