import { readdirSync, readFileSync } from "node:fs";
import { describe, it } from "vitest";
import { useRedis } from "../support/stores.ts";
import { STORIES } from "./stories.ts";

const folder = new URL("fixtures/", import.meta.url);

describe.each(readdirSync(folder))("what is in %s still opens", (file) => {
  const redis = useRedis();

  it.each(Object.entries(JSON.parse(readFileSync(new URL(file, folder), "utf8"))))(
    "%s",
    async (prefix, commands) => {
      for (const command of commands) await redis.server.command(...command);
      await STORIES[prefix].read({ url: redis.server.url, token: redis.server.token, prefix, timeout: "1m" });
    },
  );
});
