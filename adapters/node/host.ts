/** Makes up for what Express, or another host, did to a request before it reached the app. */
import type { ServerResponse } from "node:http";
import { withHeaders } from "../../src/http/headers.ts";
import { EdgewardError } from "../../src/support/errors.ts";
import type { Incoming } from "./shortcuts.ts";

/** `body` is what an Express parser leaves. */
type ParsedMessage = Incoming & { body?: unknown };

function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** Whether `text` is the value of a JSON string, from a lenient JSON parser, or else the body itself. */
function hasLostQuotes(text: string, { headers }: ParsedMessage): boolean {
  const sentBytes = headers["content-encoding"] ? Number.NaN : Number(headers["content-length"]);
  if (Buffer.byteLength(text) === sentBytes) return false;
  return Buffer.byteLength(JSON.stringify(text)) === sentBytes || !isJson(text);
}

function rebuildBody(incoming: ParsedMessage): Buffer {
  const { body, headers } = incoming;
  if (Buffer.isBuffer(body)) return body;
  const saysJson = /[/+]json/i.test(headers["content-type"] ?? "");
  if (typeof body === "string" && !(saysJson && hasLostQuotes(body, incoming))) return Buffer.from(body);
  if (body !== undefined && saysJson) return Buffer.from(JSON.stringify(body));
  throw new EdgewardError(
    "body-used",
    "edgeward: a body parser has read this request. Mount requestListener before it",
  );
}

/** Puts back a body that a parser in front of us has read, where that can be done faithfully. */
export function restoreBody(incoming: Incoming, request: Request): void {
  if (!incoming.readableDidRead || Buffer.isBuffer(incoming.rawBody)) return;
  const body = rebuildBody(incoming);
  incoming.rawBody = body;
  // The parser has inflated it.
  request.headers.delete("content-encoding");
  if (request.headers.has("content-length")) request.headers.set("content-length", `${body.length}`);
}

/** Lists that the host and the app may both add to. Left alone, Node would send only the app's. */
const SHARED_LISTS = ["set-cookie", "vary", "access-control-expose-headers"];

export function hasSharedLists(outgoing: ServerResponse): boolean {
  return SHARED_LISTS.some((name) => outgoing.hasHeader(name));
}

/** Puts the host's items ahead of the app's, so that of two cookies with one name the app's stands. */
export function mergeSharedLists(outgoing: ServerResponse, response: Response): Response {
  return withHeaders(response, (headers) => {
    for (const name of SHARED_LISTS) {
      const own = name === "set-cookie" ? headers.getSetCookie() : headers.get(name);
      if (!own?.length) continue;
      headers.delete(name);
      for (const item of [outgoing.getHeader(name) ?? [], own].flat()) headers.append(name, `${item}`);
    }
  });
}
