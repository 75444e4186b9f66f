/**
 * Makes an engine treat scripts as Upstash does. That takes a change to their source, while clients go on
 * using the SHA-1 of what they sent (@upstash/ratelimit has it hard-coded), so hashes are translated too.
 */
import { createHash } from "node:crypto";
import type { Argument, Command } from "./engines/engine.ts";
import type { Settings } from "./options.ts";

/** Forgetting a script is safe: its caller gets NOSCRIPT and sends the source again. */
const MAX_SCRIPTS = 1000;
const NO_SUCH_SCRIPT = "0".repeat(40);
const KEY_LOCKING_LINE = /^#!lua[ \t]+flags=(?:[\w-]+,)*allow-key-locking(?:,[\w-]+)*[ \t\r]*(?=\n|$)/;

const NO_TIME = "TIME is not available on this server";
export const TIME_REFUSED = `ERR ${NO_TIME}`;

/** Shadows `redis`, whose table is read-only. Joined into one line, so that errors keep their line numbers. */
const WITHOUT_TIME = `
  local redis = (function(real)
    local function isTime(name) return type(name) == "string" and string.upper(name) == "TIME" end
    return setmetatable({
      call = function(...)
        if isTime((...)) then error("${NO_TIME}") end
        return real.call(...)
      end,
      pcall = function(...)
        if isTime((...)) then return { err = "${TIME_REFUSED}" } end
        return real.pcall(...)
      end,
    }, { __index = real })
  end)(redis);
`.replace(/\s+/g, " ");

export interface Scripts {
  /** The command as the engine should get it. `name` is its name in upper case. */
  translate(name: string, command: Command): Command;
  /**
   * Makes a translated EVAL or EVALSHA run `prelude` before its script. A hash whose source never came through
   * this server is answered with NOSCRIPT, so that its caller sends the source.
   */
  withPrelude(command: Command, prelude: string): Command;
}

export function sha1(source: Argument): string {
  return createHash("sha1").update(source).digest("hex");
}

export function isScriptLoad(name: string, command: Command): boolean {
  return name === "SCRIPT" && String(command[1]).toUpperCase() === "LOAD";
}

function prepend(prelude: string, source: string): string {
  return source.replace(/^(?:#!.*\r?\n?)?/, (shebang) => shebang + prelude);
}

/** Makes the entry the newest, and forgets the oldest one if there are too many. */
function remember(table: Map<string, string>, key: string, value: string): void {
  table.delete(key);
  table.set(key, value);
  if (table.size > MAX_SCRIPTS) table.delete(table.keys().next().value as string);
}

export function createScripts({ keyLocking, time }: Pick<Settings, "keyLocking" | "time">): Scripts {
  /** From the hash that the client knows to the one that the engine knows, oldest first. */
  const hashes = new Map<string, string>();
  /** From the hash that the engine knows to the source that it was given, oldest first. */
  const sources = new Map<string, string>();

  function toSource(sent: Argument): Argument {
    const original = String(sent);
    // The line break stays, so that errors keep their line numbers.
    let source = keyLocking ? original.replace(KEY_LOCKING_LINE, "") : original;
    if (!time) source = prepend(WITHOUT_TIME, source);
    const hash = sha1(source);
    remember(sources, hash, source);
    if (source === original) return sent;
    remember(hashes, sha1(sent), hash);
    return source;
  }

  function toHash(sent: Argument): Argument {
    // A Redis that others use may hold the script as it was written, and that one could read the time.
    return hashes.get(String(sent).toLowerCase()) ?? (time ? sent : NO_SUCH_SCRIPT);
  }

  function swap(command: Command, at: number, change: (sent: Argument) => Argument): Command {
    const sent = command[at];
    if (sent === undefined) return command;
    const changed = change(sent);
    return changed === sent ? command : (command.with(at, changed) as Command);
  }

  return {
    translate(name, command) {
      if (name === "EVALSHA" || name === "EVALSHA_RO") return swap(command, 1, toHash);
      if (name === "EVAL" || name === "EVAL_RO") return swap(command, 1, toSource);
      if (name !== "SCRIPT") return command;
      const action = String(command[1]).toUpperCase();
      if (action === "LOAD") return swap(command, 2, toSource);
      if (action === "EXISTS") return [name, action, ...command.slice(2).map(toHash)];
      // SCRIPT FLUSH needs nothing: a hash left in the map leads to the engine's own NOSCRIPT.
      return command;
    },
    withPrelude(command, prelude) {
      const [name, script, ...operands] = command;
      if (script === undefined || !/^EVAL(SHA)?$/i.test(name)) return command;
      const source =
        name.toUpperCase() === "EVAL" ? String(script) : sources.get(String(script).toLowerCase());
      if (source === undefined) return [name, NO_SUCH_SCRIPT, ...operands];
      return ["EVAL", prepend(prelude, source), ...operands];
    },
  };
}
