/** Reading bodies without ever holding more of one than was allowed. */
import { type Bytes, toBytes } from "../support/bytes.ts";
import { EdgewardError } from "../support/errors.ts";
import { hasBrokenOff, type Platform } from "./platform.ts";
import { shortcutsOf } from "./shortcuts.ts";

export function declaresMoreThan(headers: Headers, maxBytes: number): boolean {
  return Number(headers.get("content-length")) > maxBytes;
}

function concat(chunks: Uint8Array[], size: number): Bytes {
  const bytes = new Uint8Array(size);
  let offset = 0;
  for (const chunk of chunks) {
    bytes.set(chunk, offset);
    offset += chunk.length;
  }
  return bytes;
}

/** A stream that could not be collected. `resume` gives it back whole, to end as it would have ended. */
export interface Unfinished {
  error?: unknown;
  resume(): ReadableStream<Uint8Array>;
}

/** Reads a stream to its end, unless it passes `maxBytes`, fails, or `giveUp` resolves first. */
export async function collect(
  stream: ReadableStream<Uint8Array>,
  maxBytes: number,
  giveUp?: Promise<void>,
): Promise<Bytes | Unfinished> {
  const reader = stream.getReader();
  const chunks: Uint8Array[] = [];
  let size = 0;
  let pending: ReturnType<typeof reader.read> | undefined;

  const resume = (): ReadableStream<Uint8Array> =>
    new ReadableStream({
      async pull(controller) {
        let chunk = chunks.shift();
        if (!chunk) {
          chunk = (await (pending ?? reader.read())).value;
          pending = undefined;
        }
        if (chunk) controller.enqueue(chunk);
        else controller.close();
      },
      cancel: (reason) => reader.cancel(reason),
    });

  try {
    while (size <= maxBytes) {
      pending = reader.read();
      const read = await (giveUp ? Promise.race([pending, giveUp]) : pending);
      if (!read) break;
      pending = undefined;
      if (read.done) return concat(chunks, size);
      // Node servers accept a stream of strings.
      const chunk = toBytes(read.value as string | Bytes);
      chunks.push(chunk);
      size += chunk.length;
    }
    return { resume };
  } catch (error) {
    return { error, resume };
  }
}

export interface RequestBody {
  bytes: Bytes;
  contentType: string;
  /** It was read by a shortcut, so the request needs no copy. */
  isIntact?: boolean;
}

/** For an app that does not pass Node's bindings on. Middleware may shorten a body too, but not with its client gone. */
function isCutShort(message: Request | Response, { length }: Bytes): boolean {
  const { headers } = message;
  const isShort = declaresMoreThan(headers, length) || (length === 0 && headers.has("transfer-encoding"));
  return isShort && "signal" in message && message.signal.aborted;
}

/** Gives nothing for a body over `maxBytes`, of which the rest is left unread. */
export async function readBody(
  message: Request | Response,
  maxBytes: number,
  platform: Platform,
): Promise<RequestBody | undefined> {
  if (declaresMoreThan(message.headers, maxBytes)) return undefined;
  const contentType = message.headers.get("content-type") ?? "";
  const shortcut = shortcutsOf(platform)?.readRequest(message, maxBytes);
  const bytes = await (shortcut ?? (message.body ? collect(message.body, maxBytes) : new Uint8Array()));
  if (hasBrokenOff(platform) || (bytes instanceof Uint8Array && isCutShort(message, bytes)))
    throw new EdgewardError("request-incomplete", "edgeward: the upload broke off");
  if (bytes instanceof Uint8Array) return { bytes, contentType, isIntact: !!shortcut };
  if (bytes && "error" in bytes) throw bytes.error;
  return undefined;
}

/** A copy of a request whose body was read. Unlike the original on Deno, it stays usable after the response. */
export function withBody(request: Request, bytes: Bytes): Request {
  const body = request.method === "GET" || request.method === "HEAD" ? null : bytes;
  return new Request(request, { body, headers: new Headers(request.headers) });
}

export function bodyWasUsed(): EdgewardError {
  return new EdgewardError(
    "body-used",
    "edgeward: the raw request's body was read before the guard. Read a clone instead",
  );
}
