/** An engine as Upstash presents it: pipelines and transactions, less what REST cannot carry. */
import type { Command, Engine, Reply } from "./engines/engine.ts";
import type { Settings } from "./options.ts";
import { createScripts, isScriptLoad, sha1, TIME_REFUSED } from "./scripts.ts";
import { unsupported } from "./unsupported.ts";

export interface Database {
  pipeline(commands: readonly Command[]): Promise<Reply[]>;
  /** Gives one error when the transaction is discarded as a whole. */
  transaction(commands: readonly Command[]): Promise<Reply[] | Error>;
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

  function prepare(command: Command): Command | Error {
    const name = command[0].toUpperCase();
    if (name === "TIME" && !settings.time) return new Error(TIME_REFUSED);
    return unsupported(name, command) ?? scripts.translate(name, command);
  }

  return {
    async pipeline(commands) {
      const prepared = commands.map(prepare);
      const replies = await engine.run(prepared.filter((step): step is Command => !isError(step)));
      let next = 0;
      return prepared.map((step, at) =>
        isError(step) ? step : restore(commands[at] as Command, replies[next++] as Reply),
      );
    },
    async transaction(commands) {
      const prepared = commands.map(prepare);
      const refusal = prepared.find(isError);
      if (refusal) return refusal;
      const replies = await engine.run([["MULTI"], ...(prepared as Command[]), ["EXEC"]]);
      // The first error names the command that could not be queued; EXEC's own says only "EXECABORT".
      return (
        replies.find(isError) ??
        (replies.at(-1) as Reply[]).map((reply, at) => restore(commands[at] as Command, reply))
      );
    },
  };
}
