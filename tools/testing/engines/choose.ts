import { EdgewardError } from "../../../src/support/errors.ts";
import { connect } from "./connection.ts";
import { startEmbedded } from "./embedded.ts";
import type { Engine } from "./engine.ts";
import { startRedisServer } from "./redis-server.ts";

export const ENGINE_CHOICES = ["auto", "redis-server", "embedded"] as const;
/** `"auto"` is redis-server when it is on PATH, and otherwise the embedded engine. */
export type EngineChoice = (typeof ENGINE_CHOICES)[number];

export async function startEngine(choice: EngineChoice, redisUrl: string | undefined): Promise<Engine> {
  if (redisUrl !== undefined) return connect(redisUrl);
  if (choice === "embedded") return startEmbedded();
  try {
    return await startRedisServer();
  } catch (error) {
    // A redis-server that is there but broken is reported: falling back would hide it.
    const missing = error instanceof EdgewardError && error.code === "redis-server-missing";
    if (missing && choice === "auto") return startEmbedded();
    throw error;
  }
}
