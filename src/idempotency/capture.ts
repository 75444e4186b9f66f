/** Takes from a handler's response what is to be stored, and leaves a response that can still be sent. */
import type { Deadline } from "../core/deadline.ts";
import { declaredLength } from "../http/body.ts";
import { isDecoded, SIGNATURE_BYTES } from "../http/content-encoding.ts";
import { type HeaderList, isEventStream, listHeaders } from "../http/headers.ts";
import { type Bytes, toBytes } from "../support/bytes.ts";
import { ignore } from "../support/errors.ts";
import { Recording } from "./recording.ts";
import {
  buildResponse,
  MAX_TEXT_BYTES,
  restore,
  storeResponse,
  storeUnavailable,
} from "./stored-response.ts";

/** A body that ends within this is sent whole, once it is saved. A slower one is sent as it is written. */
const HOLD_MS = 100;

export interface CaptureOptions {
  maxBytes: number;
  /** Whether an event stream is kept. */
  recordEvents: boolean;
  /** Headers that outer middleware set for this request alone. */
  outerHeaders: HeaderList;
  /** The body that the response was made from, where the server can tell that without reading it. */
  knownBody?: string | Bytes | undefined;
  /** That of the work which writes the body. */
  deadline: Deadline;
}

export type Capture =
  /** Store the payload, and then send the response. */
  | { kind: "ready"; payload: string; response: Response }
  /** Send the response now. Its body ends only once `saved` has resolved. */
  | { kind: "streaming"; payload: Promise<string>; respond(saved: Promise<unknown>): Response };

function endsWithin(recording: Recording, ms: number): Promise<boolean> {
  return new Promise((resolve) => {
    const timer = setTimeout(() => resolve(false), ms);
    recording.ended.then(() => {
      clearTimeout(timer);
      resolve(true);
    });
  });
}

/** The response's headers, less those that would be untrue of the body as it is sent. */
function trueHeaders(response: Response, bytes: Bytes, isWhole: boolean): HeaderList {
  // A whole body is given a length by the server, and must then not say that it is chunked.
  const untrue = isWhole ? ["transfer-encoding"] : [];
  if (response.headers.has("content-encoding") && isDecoded(response, bytes, isWhole))
    untrue.push("content-encoding", "content-length");
  return listHeaders(response.headers).filter(([name]) => !untrue.includes(name));
}

function notKept(response: Response, sent = response): Capture {
  return { kind: "ready", payload: storeUnavailable(response), response: sent };
}

/** Returns a promise only if it has to read the body. */
export function capture(response: Response, options: CaptureOptions): Capture | Promise<Capture> {
  const { maxBytes, recordEvents, outerHeaders, knownBody } = options;
  const { status, headers } = response;
  const isEncoded = headers.has("content-encoding");
  const isKept = (recordEvents || !isEventStream(response)) && !(declaredLength(headers) > maxBytes);
  if (status < 200 || (!isKept && !isEncoded)) return notKept(response);
  if (knownBody === undefined || isEncoded) return captureByReading(response, options, { isKept, isEncoded });

  // A character is at most three bytes, so short text is known to fit without being encoded.
  const body = knownBody.length * 3 <= Math.min(maxBytes, MAX_TEXT_BYTES) ? knownBody : toBytes(knownBody);
  if (body.length > maxBytes) return notKept(response);
  // The server that offers this sends no status text.
  const head = { status, statusText: "", headers: listHeaders(headers) };
  return { kind: "ready", payload: storeResponse(head, body, outerHeaders), response };
}

async function captureByReading(
  response: Response,
  { maxBytes, outerHeaders, deadline }: CaptureOptions,
  { isKept, isEncoded }: { isKept: boolean; isEncoded: boolean },
): Promise<Capture> {
  const { status, statusText, body } = response;
  if (body?.locked || response.bodyUsed) return notKept(response);
  const whole = (bytes: Bytes): Capture => {
    const head = { status, statusText, headers: trueHeaders(response, bytes, true) };
    return {
      kind: "ready",
      payload: storeResponse(head, bytes, outerHeaders),
      response: buildResponse(head, bytes),
    };
  };
  if (!body) return whole(new Uint8Array());

  // A body that will not be kept is read only as far as it takes to see whether it is still encoded.
  const recording = new Recording(body, isKept ? maxBytes : SIGNATURE_BYTES);
  // A writer that obeys its signal ends the body early, which must not pass for the whole. A response that was made
  // after the abort is kept if it is complete at once.
  if (deadline.isAborted) setTimeout(() => recording.stop(), HOLD_MS);
  else deadline.whenAborted(() => recording.stop());
  const hasEnded = await endsWithin(recording, HOLD_MS);
  if (isEncoded) await recording.reach(SIGNATURE_BYTES);
  if (isKept && recording.isComplete) return whole(recording.bytes);

  const head = { status, statusText, headers: trueHeaders(response, recording.bytes, false) };
  const length = declaredLength(new Headers(head.headers)) || undefined;
  const respond = (saved: Promise<unknown>): Response =>
    buildResponse(head, recording.play({ saved, length, onClientLeft: () => deadline.clientLeft() }));
  if (hasEnded || !isKept) return notKept(response, respond(Promise.resolve()));

  const payload = recording.ended.then((isComplete) =>
    isComplete ? storeResponse(head, recording.bytes, outerHeaders) : storeUnavailable(response),
  );
  return { kind: "streaming", payload, respond };
}

/** The payload of a response that will be sent only as a replay. Returns `undefined` if it cannot be kept whole. */
export async function captureWhole(response: unknown, options: CaptureOptions): Promise<string | undefined> {
  if (!(response as Response | undefined)?.headers?.get) return undefined;
  const captured = await capture(response as Response, options);
  const payload = await captured.payload;
  if (!("code" in restore(payload))) return payload;
  const unsent = captured.kind === "ready" ? captured.response : captured.respond(Promise.resolve());
  unsent.body?.cancel().catch(ignore);
  return undefined;
}
