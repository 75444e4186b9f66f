import { StoreError } from "../call-scope.ts";

/** `status` is that of a response which is not Redis's own, such as a proxy's. */
export function malformedReply(status?: number): StoreError {
  const reply = status ? `the reply (HTTP ${status})` : "the reply";
  return new StoreError("malformed", `${reply} is not one that Redis would give. Is the URL right?`);
}

/**
 * Names the cause of an error from Redis (a string) or from its client. The client quotes the whole command
 * in its messages and Redis quotes arguments, so only the opening words are kept, and no `cause`.
 */
export function describeFailure(error: unknown, token?: string): StoreError {
  if (error instanceof StoreError) return error;
  const { name = "UpstashError", message = String(error), cause } = Object(error) as Partial<Error>;
  // The second is how the client reports JSON that has no `error` in it.
  if (name === "UpstashJSONParseError" || message.startsWith("undefined,")) return malformedReply();
  if (!name.startsWith("Upstash")) {
    const code = (cause as { code?: string } | undefined)?.code ?? name;
    const failure = new StoreError("unreachable", `Redis cannot be reached (${code})`);
    failure.isUndelivered = /ECONNREFUSED|ENOTFOUND|EAI_AGAIN/.test(code);
    return failure;
  }
  const redacted = token ? message.replaceAll(token.trim(), "...") : message;
  const words = redacted.replace(/(,? (command was|with args)|\[).*/s, "").slice(0, 160);
  if (/WRONGPASS|NOAUTH|NOPERM|unauthori[sz]ed/i.test(words)) {
    return new StoreError("unauthorized", `Redis refused the token (${words})`);
  }
  if (/limit exceeded|quota|suspended|OOM/.test(words)) {
    return new StoreError("quota", `the database is over its quota (${words})`);
  }
  return new StoreError("rejected", `Redis answered with an error (${words})`);
}
