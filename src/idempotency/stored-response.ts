/** A response as a record's payload, and back. docs/storage.md has the format. */
import { collect, declaresMoreThan } from "../http/body.ts";
import { type HeaderList, isEventStream } from "../http/headers.ts";
import { PROBLEM_JSON, problemBody, type Refusal } from "../http/problem.ts";
import { type Bytes, decodeUtf8, fromBinaryString, toBinaryString } from "../support/bytes.ts";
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
  giveUp?: Promise<void>;
}

/** Gives the payload to store, and the response to send in place of the one that it may have used up. */
export async function capture(
  response: Response,
  { maxBytes, inherited, giveUp }: CaptureOptions,
): Promise<[payload: string, response: Response]> {
  const { status, statusText } = response;
  if (
    status < 200 ||
    isEventStream(response) ||
    declaresMoreThan(response.headers, maxBytes) ||
    response.body?.locked ||
    response.bodyUsed
  ) {
    return [storeUnavailable(response), response];
  }
  const bytes = response.body ? await collect(response.body, maxBytes, giveUp) : new Uint8Array();
  if (!(bytes instanceof Uint8Array))
    return [storeUnavailable(response), new Response(bytes.resume(), response)];

  const wasDecoded = isDecoded(response, bytes);
  const headers = [...response.headers].filter(
    ([name]) => !(wasDecoded && /^content-(encoding|length)$/.test(name)),
  );
  const kept = headers.filter(
    ([name, value]) =>
      !PER_REQUEST.test(name) && !inherited.some((outer) => outer[0] === name && outer[1] === value),
  );
  const text = bytes.length <= MAX_TEXT_BYTES ? decodeUtf8(bytes) : undefined;
  const body = text === undefined ? { base64: btoa(toBinaryString(bytes)) } : { text };
  const stored: StoredResponse = { status, statusText: statusText || undefined, headers: kept, ...body };
  return [JSON.stringify(stored), build(bytes, status, statusText, headers)];
}

/** Gives the stored response, or the refusal that stands for one that cannot be given. */
export function restore(payload: string): Response | Refusal {
  try {
    const stored: StoredResponse = JSON.parse(payload);
    if ("unavailable" in stored) return unavailable(stored.unavailable);
    const { status, statusText, headers, text, base64 } = stored;
    if (typeof status !== "number" || typeof (text ?? base64) !== "string") return UNREADABLE;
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
