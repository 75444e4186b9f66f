/** The driver for Upstash's HTTP interface, with our own calls or through the user's client. */
import { ignore } from "../../../support/errors.ts";
import { invalid, isObject } from "../../../support/options.ts";
import { describeFailure, malformedReply } from "../failures.ts";
import { canDispatch, postByDispatcher } from "./dispatcher.ts";
import type { OnReplyStart, RedisCommand, RedisDriver, RedisReply } from "./driver.ts";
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

/** Sends commands in one HTTP call, and returns the JSON that comes back. */
export type SendPipeline = (
  commands: readonly RedisCommand[],
  hangUpMs: number,
  onReplyStart: OnReplyStart,
) => Promise<unknown>;

export function httpDriver(credentials: Credentials, post: Post = postByDispatcher): RedisDriver {
  const { url, token, client } = credentials;
  if (client && (url || token)) invalid("client", "left out when url or token is given", client);
  const sendPipeline = client ? sendByClient(client) : sendByRest(credentials, post);

  return {
    isCheap: () => !client && canDispatch(),
    async send(commands, hangUpMs, onReplyStart = ignore) {
      let replies: unknown;
      try {
        replies = await sendPipeline(commands, hangUpMs, onReplyStart);
      } catch (error) {
        throw describeFailure(error, token);
      }
      if (Array.isArray(replies) && replies.length === commands.length && replies.every(isObject))
        return replies;
      // A suspended database answers a whole pipeline with 200 and one error.
      const error = (replies as RedisReply | null)?.error;
      throw error ? describeFailure(String(error), token) : malformedReply();
    },
  };
}
