/** Turns replies into Upstash's JSON. */
import type { Reply } from "../engines/engine.ts";

/** A reply as JSON has it. `{ error }` appears only where a script puts an error inside a list. */
export type RedisResult = null | number | string | { error: string } | RedisResult[];
export type Encoding = "utf8" | "base64";

export interface Answer {
  status: number;
  body: string;
}

const OK = Buffer.from("OK");

export function toResult(reply: Reply, encoding: Encoding): RedisResult {
  if (reply === null || typeof reply === "number") return reply;
  if (Array.isArray(reply)) return reply.map((item) => toResult(item, encoding));
  return reply instanceof Error ? { error: reply.message } : reply.toString(encoding);
}

function toEntry(reply: Reply, encoding: Encoding): { result: RedisResult } | { error: string } {
  if (reply instanceof Error) return { error: reply.message };
  // Only a whole reply of "OK" is spared: @upstash/redis decodes every string in a list.
  const spared = encoding === "base64" && Buffer.isBuffer(reply) && OK.equals(reply);
  return { result: spared ? "OK" : toResult(reply, encoding) };
}

export function errorAnswer(status: number, error: string): Answer {
  return { status, body: JSON.stringify({ error }) };
}

export function singleAnswer(reply: Reply, encoding: Encoding): Answer {
  return { status: reply instanceof Error ? 400 : 200, body: JSON.stringify(toEntry(reply, encoding)) };
}

export function listAnswer(replies: Reply[], encoding: Encoding): Answer {
  return { status: 200, body: JSON.stringify(replies.map((reply) => toEntry(reply, encoding))) };
}
