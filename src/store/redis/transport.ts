/** Gets commands to Redis through `@upstash/redis`, and turns every way of failing into a `StoreError`. */
// This entry runs everywhere. The default one sends `cache: "no-store"`, which older Workers refuse.
import { Redis } from "@upstash/redis/cloudflare";
import { EdgewardError } from "../../support/errors.ts";
import { invalid, isObject } from "../../support/options.ts";
import { describeFailure, malformedReply } from "./failures.ts";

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
/** Sends commands in one HTTP call, and gives a reply for each. */
export type Transport = (commands: readonly Command[]) => Promise<Reply[]>;

/**
 * The client's HTTP layer. Its pipeline takes no signal, parses replies as JSON, and loses the message of a
 * database that answers 200 with one error, so commands are sent from this level.
 */
interface Requester {
  request(request: { path: string[]; body: unknown; signal: AbortSignal }): Promise<unknown>;
  retry?: { attempts: number };
}

function requireCredential(name: string, value: unknown, pattern: RegExp, rule: string): string {
  const text = typeof value === "string" ? value.trim() : "";
  if (pattern.test(text)) return text;
  // The value is left out of the message: a URL can hold a password, and the two are easily swapped.
  const variable = `UPSTASH_REDIS_REST_${name.toUpperCase()}`;
  throw value
    ? new EdgewardError("invalid-option", `edgeward: ${name} must be ${rule}, as in ${variable}`)
    : new EdgewardError("missing-credentials", `edgeward: the Redis ${name} is missing. Is ${variable} set?`);
}

function toRequester({ url, token, client }: Credentials): Requester {
  if (client && (url || token)) invalid("client", "left out when url or token is given", client);
  client ??= new Redis({
    url: requireCredential(
      "url",
      url,
      /^https?:\/\/[^\s@#$./?][^\s@]*$/,
      "the https:// REST URL, unquoted, and not a redis:// one",
    ),
    token: requireCredential("token", token, /^[!-~]+$/, "printable ASCII"),
    retry: false,
    readYourWrites: false,
    enableAutoPipelining: false,
    enableTelemetry: false,
  });
  const requester = (client as { client?: Requester }).client;
  if (!requester?.request) invalid("client", "an @upstash/redis client", typeof client);
  const resends = requester.retry?.attempts;
  if (resends)
    invalid("the client's retry", "false (retry: false), since a resent check is charged twice", resends);
  return requester;
}

export function createTransport(credentials: Credentials, timeoutMs: number): Transport {
  const requester = toRequester(credentials);

  return async (commands) => {
    // The caller's deadline decides the outcome. This later one only frees the socket.
    const controller = new AbortController();
    const timer = setTimeout(() => controller.abort(), timeoutMs * 2);
    let replies: unknown;
    try {
      replies = await requester.request({ path: ["pipeline"], body: commands, signal: controller.signal });
    } catch (error) {
      throw describeFailure(error, credentials.token);
    } finally {
      clearTimeout(timer);
    }
    if (Array.isArray(replies) && replies.length === commands.length && replies.every(isObject))
      return replies;
    // A suspended database answers a whole pipeline with 200 and one error.
    const error = (replies as Reply | null)?.error;
    throw error ? describeFailure(String(error), credentials.token) : malformedReply();
  };
}
