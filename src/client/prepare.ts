import { matching } from "../support/options.ts";

const KEY_HEADER = "idempotency-key";

export interface PreparedRequest {
  request: Request;
  key: string | undefined;
  /** Whether the server can be sent it twice without harm. */
  isSafe: boolean;
}

/** Builds the request and adds its idempotency key. Bad arguments throw here, before anything is sent or retried. */
export function prepareRequest(
  input: Request | string | URL,
  init: RequestInit,
  makeKey: (() => string) | undefined,
): PreparedRequest {
  // Given the caller's signal, Node would leave a listener on it until the request is collected.
  const request = new Request(input, { ...init, signal: null });
  const { headers, method } = request;
  if (makeKey && /^(POST|PATCH)$/i.test(method) && !headers.has(KEY_HEADER)) {
    // A header turns anything into text, and "[object Promise]" would be every payment's key.
    headers.set(KEY_HEADER, matching("idempotencyKey's result", makeKey(), /./, "a string"));
  }
  const key = headers.get(KEY_HEADER) || undefined;
  return { request, key, isSafe: !!key || /^(GET|HEAD|OPTIONS|QUERY|PUT|DELETE)$/i.test(method) };
}
