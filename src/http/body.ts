/** Where a request's body comes from, and how it is handed on once it has been read. */

import { hasBrokenOff, type Platform } from "../hosts/platform.ts";
import { shortcutsOf } from "../hosts/shortcuts.ts";
import { type Bytes, toBytes } from "../support/bytes.ts";
import { EdgewardError } from "../support/errors.ts";

export interface RequestBody {
  bytes: Bytes;
  contentType: string;
}

/** A body that has not been read yet. Nothing is taken from the connection until `read` is called. */
export interface BodySource {
  readonly headers: Headers;
  /** Passes chunks to `take` until that returns false, and can then be called again. True at the body's end. */
  read(take: (chunk: Uint8Array) => boolean): Promise<boolean>;
  /** Whether the client left in mid-upload, although the body ended after `size` bytes with no error. */
  wasCutShort(size: number): boolean;
  /** Present if the source can leave the bytes in the request that they came from, which then needs no copy. */
  putBack?: ((bytes: Bytes) => void) | undefined;
}

/** Returns 0 if there is no Content-Length, and `NaN` if it is not a number. */
export function declaredLength(headers: Headers): number {
  return Number(headers.get("content-length"));
}

export function concat(chunks: readonly Uint8Array[], size: number): Bytes {
  const bytes = new Uint8Array(size);
  let offset = 0;
  for (const chunk of chunks) {
    bytes.set(chunk, offset);
    offset += chunk.length;
  }
  return bytes;
}

function readerOf(message: Request | Response): Pick<BodySource, "read"> {
  let reader: ReadableStreamDefaultReader<string | Bytes> | undefined;
  return {
    async read(take) {
      reader ??= message.body?.getReader();
      while (reader) {
        const { done, value } = await reader.read();
        if (done) break;
        if (!take(toBytes(value))) return false;
      }
      return true;
    },
  };
}

export function bodySource(message: Request | Response, platform: Platform): BodySource {
  const { headers } = message;
  return {
    headers,
    ...(shortcutsOf(platform)?.readRequest(message) ?? readerOf(message)),
    wasCutShort(size) {
      if (hasBrokenOff(platform)) return true;
      // Middleware may shorten a body too, but not with its client gone.
      const isShort = declaredLength(headers) > size || (size === 0 && headers.has("transfer-encoding"));
      return isShort && "signal" in message && message.signal.aborted;
    },
  };
}

/** A stream that calls `read` only if somebody reads from it. */
export function lazyBody(read: () => Promise<Bytes>): ReadableStream<Uint8Array> {
  return new ReadableStream(
    {
      async pull(controller) {
        // A copy, since the reader may change or transfer what it is given.
        controller.enqueue(new Uint8Array(await read()));
        controller.close();
      },
    },
    { highWaterMark: 0 },
  );
}

/**
 * A copy of a request, with another body. Unlike the original on Deno, it stays usable after the response.
 * It is made from the request's parts, since the constructor refuses a request that is wrapped in a Proxy.
 */
export function withBody(request: Request, body: Bytes | ReadableStream<Uint8Array>): Request {
  const { url, method, headers, signal, cf } = request as Request & { cf?: unknown };
  // Asking the request of @hono/node-server for this would start the reading of a body that is still to come.
  const redirect = body instanceof ReadableStream && !cf ? "follow" : request.redirect;
  const init = { method, headers: new Headers(headers), signal, redirect, cf, duplex: "half" };
  return new Request(url, { ...init, body: method === "GET" || method === "HEAD" ? null : body });
}

export function bodyWasUsed(): EdgewardError {
  return new EdgewardError(
    "body-used",
    "edgeward: the raw request's body was read before the guard. Read a clone instead",
  );
}
