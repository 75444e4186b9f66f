/** The embedded engine, which runs the real Lua. It reads the time from `Date.now`, and so follows the world's. */
import { createDatabase, listAnswer, startEmbedded } from "../internals.ts";

let engine: Awaited<ReturnType<typeof startEmbedded>> | undefined;

/** Its sweeper would fire on real time, in the middle of any event. Keys still expire when they are read. */
async function startWithoutSweeper() {
  const { setTimeout } = globalThis;
  globalThis.setTimeout = () => ({});
  try {
    return await startEmbedded();
  } finally {
    globalThis.setTimeout = setTimeout;
  }
}

/** Returns an empty Redis that knows no script. There is one engine, so only the latest may be used. */
export async function emptyRedis(keyLocking) {
  engine ??= await startWithoutSweeper();
  await engine.run([["FLUSHALL"], ["SCRIPT", "FLUSH"]]);
  const database = createDatabase(engine, { keyLocking, time: true });
  return {
    counts: database.counts,
    /** Answers the body of a POST to `/pipeline`. `refusalFor` says which writes of a command fail. */
    async answer(body, refusalFor) {
      const replies = [];
      for (const sent of JSON.parse(body)) {
        const command = sent.map(String);
        replies.push(...(await database.pipeline([command], refusalFor(command))));
      }
      return listAnswer(replies, "utf8").body;
    },
  };
}
