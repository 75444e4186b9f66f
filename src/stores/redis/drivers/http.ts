/** Gets commands to Redis, and turns every way of failing into a `StoreError`. */

import { transferAllowanceMs } from "../../../support/countdown.ts";
import { invalid, isObject } from "../../../support/options.ts";
import { describeFailure, malformedReply } from "../failures.ts";
import type { Post } from "./post.ts";
import { sendByRest } from "./rest.ts";
import { sendByClient } from "./upstash-client.ts";

export interface Credentials {
  /** The database's REST URL: `UPSTASH_REDIS_REST_URL`. */
  url?: string | undefined;
  /** Its REST token: `UPSTASH_REDIS_REST_TOKEN`. */
  token?: string | undefined;
  /** Your own `@upstash/redis` client, in place of `url` and `token`. It must have `retry: false`. */
  client?: { evalsha: unknown } | undefined;
}

export type Command = readonly (string | number)[];
export type Reply = { result?: unknown; error?: string };
/** Sends commands in one HTTP call, and gives the JSON that comes back. */
export type Send = (commands: readonly Command[], hangUpMs: number, post?: Post) => Promise<unknown>;
/** The same, but it gives a reply for each command. `bytes` is what the call is known to send and receive. */
export type Transport = (commands: readonly Command[], post?: Post, bytes?: number) => Promise<Reply[]>;

export function createTransport(credentials: Credentials, timeoutMs: number): Transport {
  const { url, token, client } = credentials;
  if (client && (url || token)) invalid("client", "left out when url or token is given", client);
  const send = client ? sendByClient(client) : sendByRest(credentials);

  return async (commands, post, bytes = 0) => {
    // The caller's deadline decides the outcome. This later one only frees the socket.
    const hangUpMs = timeoutMs * 2 + transferAllowanceMs(bytes);
    let replies: unknown;
    try {
      replies = await send(commands, hangUpMs, post);
    } catch (error) {
      throw describeFailure(error, token);
    }
    if (Array.isArray(replies) && replies.length === commands.length && replies.every(isObject))
      return replies;
    // A suspended database answers a whole pipeline with 200 and one error.
    const error = (replies as Reply | null)?.error;
    throw error ? describeFailure(String(error), token) : malformedReply();
  };
}
