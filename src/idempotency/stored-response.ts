/** A response as a record's payload, and back. docs/storage.md has the format. */
import { collect, declaresMoreThan } from "../http/body.ts";
import { type HeaderList, isEventStream } from "../http/headers.ts";
import { PROBLEM_JSON, problemBody, type Refusal } from "../http/problem.ts";
import type { Shortcuts } from "../http/shortcuts.ts";
import { type Bytes, decodeUtf8, fromBinaryString, toBinaryString, toBytes } from "../support/bytes.ts";
import { UNREADABLE, unavailable } from "./refusals.ts";

type StoredResponse =
  | { status: number; statusText?: string | undefined; headers: HeaderList; text?: string; base64?: string }
  | { unavailable: { originalStatus?: number; location?: string } };

/** Headers that describe one exchange, or one connection, rather than the result. */
const PER_REQUEST =
  /^(set-cookie|date|age|connection|keep-alive|transfer-encoding|content-length|(x-)?(request-id|correlation-id|ratelimit(-.*)?)|traceparent|tracestate|server-timing|x-response-time|cf-ray|idempotent-replayed)$/;

/** JSON can grow text sevenfold on its way to Redis, and base64 only by a third. */
const MAX_TEXT_BYTES = 256 * 1024;

export function storeUnavailable(response?: Response): string {
  const location = response?.headers.get("location") ?? undefined;
  return JSON.stringify({ unavailable: { originalStatus: response?.status, location } });
}

/** For a handler that threw with no error handler inside the guard to make a response of it. */
export function storeFailure(): string {
  const text = problemBody({
    code: "handler-failed",
    status: 500,
    detail: "This key's request ran, and failed.",
  });
  return JSON.stringify({ status: 500, headers: [["content-type", PROBLEM_JSON]], text });
}

function build(
  body: string | Bytes,
  status: number,
  statusText: string | undefined,
  headers: HeadersInit,
): Response {
  // Without `encodeBody`, Workers would compress a body that says it is compressed once more.
  const init = { status, statusText: statusText ?? "", headers, encodeBody: "manual" };
  return new Response(body.length > 0 ? body : null, init);
}

/**
 * Whether Content-Encoding names a compression that these bytes do not have. `fetch` decompresses and keeps
 * the header, and on Workers the header asks for compression on the way out.
 */
function isDecoded(response: Response, bytes: Bytes): boolean {
  const encoding = response.headers.get("content-encoding");
  if (encoding === "gzip") return bytes[0] !== 0x1f || bytes[1] !== 0x8b;
  // These have no signature, but what they compress to is not valid UTF-8.
  return (
    (encoding === "br" || encoding === "deflate") &&
    (!!response.url || (bytes.length > 1 && !!decodeUtf8(bytes)))
  );
}

export interface CaptureOptions {
  maxBytes: number;
  /** Headers that outer middleware set for this request alone. */
  inherited: HeaderList;
  /** Resolves when a body that is still streaming is no longer worth waiting for. */
  giveUp?(): Promise<void>;
  shortcuts?: Shortcuts | undefined;
}

function store(
  status: number,
  statusText: string,
  headers: HeaderList,
  body: string | Bytes,
  inherited: HeaderList,
): string {
  const kept = headers.filter(
    ([name, value]) =>
      !PER_REQUEST.test(name) && !inherited.some((outer) => outer[0] === name && outer[1] === value),
  );
  const text = typeof body === "string" ? body : body.length <= MAX_TEXT_BYTES ? decodeUtf8(body) : undefined;
  const base64 = text === undefined ? btoa(toBinaryString(body as Bytes)) : undefined;
  return JSON.stringify({
    status,
    statusText: statusText || undefined,
    headers: kept,
    text,
    base64,
  } satisfies StoredResponse);
}

/** Gives the payload to store, and the response to send in place of the one that it may have used up. */
export async function capture(
  response: Response,
  { maxBytes, inherited, giveUp, shortcuts }: CaptureOptions,
): Promise<[payload: string, response: Response]> {
  const { status, headers } = response;
  const passOn = (sent = response): [string, Response] => [storeUnavailable(response), sent];
  if (status < 200 || isEventStream(response) || declaresMoreThan(headers, maxBytes)) return passOn();

  const known = headers.has("content-encoding") ? undefined : shortcuts?.peekResponse(response);
  if (known !== undefined) {
    // A character is at most three bytes, so short text is known to fit without being encoded.
    const body = known.length * 3 <= Math.min(maxBytes, MAX_TEXT_BYTES) ? known : toBytes(known);
    // The server that offers this sends no status text.
    return body.length > maxBytes ? passOn() : [store(status, "", [...headers], body, inherited), response];
  }

  const { body, statusText } = response;
  if (body?.locked || response.bodyUsed) return passOn();
  const bytes = body ? await collect(body, maxBytes, giveUp?.()) : new Uint8Array();
  if (!(bytes instanceof Uint8Array)) return passOn(new Response(bytes.resume(), response));
  // The body is whole now, so the server gives it a length, which a chunked one must not have.
  const untrue = isDecoded(response, bytes)
    ? /^(transfer-encoding|content-(encoding|length))$/
    : /^transfer-encoding$/;
  const sent = [...headers].filter(([name]) => !untrue.test(name));
  return [store(status, statusText, sent, bytes, inherited), build(bytes, status, statusText, sent)];
}

/** Gives the stored response, or the refusal that stands for one that cannot be given. */
export function restore(payload: string): Response | Refusal {
  try {
    const stored: StoredResponse = JSON.parse(payload);
    if ("unavailable" in stored) return unavailable(stored.unavailable);
    const { status, statusText, headers, text, base64 } = stored;
    if (!(status >= 200 && status <= 599) || typeof (text ?? base64) !== "string") return UNREADABLE;
    const response = build(
      text ?? fromBinaryString(atob(base64 as string)),
      status,
      statusText,
      new Headers(headers),
    );
    // A text body is given a type if it has none.
    if (!headers.some(([name]) => name === "content-type")) response.headers.delete("content-type");
    return response;
  } catch {
    return UNREADABLE;
  }
}
