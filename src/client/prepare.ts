import { matching } from "../support/options.ts";
import { copyBody } from "./bodies.ts";

const KEY_HEADER = "idempotency-key";
const MAX_COPIED_BYTES = 1_048_576;

export interface Prepared {
  request: Request;
  key: string | undefined;
  /** Whether the server can be sent it twice without harm. */
  isSafe: boolean;
}

/** Makes the request, which throws for bad arguments before anything is sent or retried, and gives it its key. */
export function prepare(
  input: Request | string | URL,
  init: RequestInit,
  makeKey: (() => string) | undefined,
): Prepared {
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

/** Gives a body that is the same bytes each time it is sent, null for none, or nothing if it can go only once. */
export async function repeatableBody(
  request: Request,
  given: RequestInit["body"],
): Promise<BodyInit | null | undefined> {
  // A Request does not tell what its body was made from. Firefox does not even tell whether it has one.
  if (given == null) {
    if (request.body) return copyBody(request, MAX_COPIED_BYTES);
    return request.body === null || /^(GET|HEAD)$/.test(request.method) ? null : request.arrayBuffer();
  }
  if (typeof given === "string" || given instanceof Blob) return given;
  if (given instanceof ReadableStream || Symbol.asyncIterator in Object(given)) return undefined;
  // The caller may change a buffer or a form, and a form would get a new boundary each time.
  return request.arrayBuffer();
}
