/** Names each way in which a call to Redis can fail, and says what that failure is evidence about. */
import { StoreError } from "../store-error.ts";

const MAX_QUOTED_CHARACTERS = 160;

/** `status` is that of a response which is not Redis's own, such as a proxy's. */
export function malformedReply(status?: number): StoreError {
  const reply = status ? `the reply (HTTP ${status})` : "the reply";
  return new StoreError("malformed", `${reply} is not one that Redis would give. Is the URL right?`);
}

function unauthorized(words: string): StoreError {
  return new StoreError("unauthorized", `Redis refused the token (${words})`, { extent: "store" });
}

function tooLarge(words: string): StoreError {
  const message = `the call is too large for the database (${words})`;
  return new StoreError("quota", message, { extent: "call", isTooLarge: true });
}

/** For an HTTP error that carries no message from Redis, and so comes from a gateway in front of it. */
export function describeStatus(status: number): StoreError {
  if (status === 401 || status === 403) return unauthorized(`HTTP ${status}`);
  return status === 413 ? tooLarge("HTTP 413") : malformedReply(status);
}

/** The client quotes the whole command in its messages and Redis quotes arguments, so only the start is kept. */
function openingWords(message: string, token: string | undefined): string {
  const redacted = token ? message.replaceAll(token.trim(), "...") : message;
  const [words = ""] = redacted.split(/,? (?:command was|with args)|\[/, 1);
  return words.slice(0, MAX_QUOTED_CHARACTERS);
}

function describeMessage(words: string): StoreError {
  if (/WRONGPASS|NOAUTH|NOPERM|unauthori[sz]ed/i.test(words)) return unauthorized(words);
  if (/(request|record) size exceeded/.test(words)) return tooLarge(words);
  if (/(limit|connections) exceeded|rate-limited|quota|suspended|OOM/.test(words))
    return new StoreError("quota", `the database is over its quota (${words})`, { extent: "store" });
  return new StoreError("rejected", `Redis answered with an error (${words})`);
}

/** Names the cause of an error from Redis (a string), or from the client or connection. It keeps no `cause`. */
export function describeFailure(error: unknown, token?: string): StoreError {
  if (error instanceof StoreError) return error;
  const { name = "UpstashError", message = String(error), cause } = Object(error) as Partial<Error>;
  if (name === "UpstashJSONParseError") {
    // The client keeps a gateway's page, but not its status.
    if (/unauthori[sz]ed|authorization required/i.test(message)) return unauthorized("a gateway's answer");
    return /too large/i.test(message) ? tooLarge("a gateway's answer") : malformedReply();
  }
  // This is how the client reports JSON that has no `error` in it.
  if (message.startsWith("undefined,")) return malformedReply();
  if (name.startsWith("Upstash")) return describeMessage(openingWords(message, token));

  const code = (cause as { code?: string } | undefined)?.code ?? name;
  const hasNoConnection = /ECONNREFUSED|ENOTFOUND|EAI_AGAIN/.test(code);
  const details = hasNoConnection ? ({ isUndelivered: true, extent: "store" } as const) : undefined;
  return new StoreError("unreachable", `Redis cannot be reached (${code})`, details);
}

/** For an error that one script met in a pipeline which Redis otherwise answered. */
export function describeScriptFailure(message: string): StoreError {
  const failure = describeFailure(message);
  // Without memory or a key's permission, other calls still work: a replay needs no write.
  if (failure.reason === "rejected" || /OOM|NOPERM/.test(message)) failure.extent = "call";
  return failure;
}
