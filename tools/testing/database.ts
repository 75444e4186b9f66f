/** An engine as Upstash presents it: pipelines and transactions, less what REST cannot carry. */
import { randomUUID } from "node:crypto";
import type { Argument, Command, Engine, Reply } from "./engines/engine.ts";
import type { Settings } from "./options.ts";
import { refusingPrelude, type WriteRefusal } from "./refused-writes.ts";
import { createScripts, isScriptLoad, sha1, TIME_REFUSED } from "./scripts.ts";
import { unsupported } from "./unsupported.ts";

export interface Database {
  readonly counts: { refusedWrites: number };
  pipeline(commands: readonly Command[], writeRefusal?: WriteRefusal): Promise<Reply[]>;
  /** Returns one error when the transaction is discarded as a whole. */
  transaction(commands: readonly Command[], writeRefusal?: WriteRefusal): Promise<Reply[] | Error>;
}

function isError(value: unknown): value is Error {
  return value instanceof Error;
}

/** SCRIPT LOAD must name the script that the client sent, whatever the engine was given. */
function restore(command: Command, reply: Reply): Reply {
  const loaded = command.length === 3 && !isError(reply) && isScriptLoad(command[0].toUpperCase(), command);
  return loaded ? Buffer.from(sha1(command[2] as string)) : reply;
}

export function createDatabase(engine: Engine, settings: Settings): Database {
  const scripts = createScripts(settings);
  const counts = { refusedWrites: 0 };

  function prepare(command: Command): Command | Error {
    const name = command[0].toUpperCase();
    if (name === "TIME" && !settings.time) return new Error(TIME_REFUSED);
    return unsupported(name, command) ?? scripts.translate(name, command);
  }

  async function run(commands: Command[], writeRefusal: WriteRefusal | undefined): Promise<Reply[]> {
    if (!writeRefusal) return engine.run(commands);
    const tally = `edgeward-refused-writes:${randomUUID()}`;
    const prelude = refusingPrelude(writeRefusal, tally);
    // EVAL caches a script, and the engine must have it as it was sent for when the fault has gone.
    const loads = commands
      .filter(([name, source]) => name.toUpperCase() === "EVAL" && source !== undefined)
      .map(([, source]): Command => ["SCRIPT", "LOAD", source as Argument]);
    const refusing = commands.map((command) => scripts.withPrelude(command, prelude));
    const replies = await engine.run([...loads, ...refusing, ["GET", tally], ["DEL", tally]]);
    counts.refusedWrites += Number(replies.at(-2));
    return replies.slice(loads.length, -2);
  }

  return {
    counts,
    async pipeline(commands, writeRefusal) {
      const prepared = commands.map(prepare);
      const replies = await run(
        prepared.filter((step): step is Command => !isError(step)),
        writeRefusal,
      );
      let next = 0;
      return prepared.map((step, at) =>
        isError(step) ? step : restore(commands[at] as Command, replies[next++] as Reply),
      );
    },
    async transaction(commands, writeRefusal) {
      const prepared = commands.map(prepare);
      const refusal = prepared.find(isError);
      if (refusal) return refusal;
      const replies = await run([["MULTI"], ...(prepared as Command[]), ["EXEC"]], writeRefusal);
      // The first error names the command that could not be queued; EXEC's own says only "EXECABORT".
      return (
        replies.find(isError) ??
        (replies.at(-1) as Reply[]).map((reply, at) => restore(commands[at] as Command, reply))
      );
    },
  };
}
