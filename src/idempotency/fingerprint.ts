/**
 * What makes two requests the same. Fingerprints are stored and go into `downstreamKey`, so the result for a
 * given request must not change without a new version.
 */
import type { RequestBody } from "../http/body.ts";
import { decodeUtf8, toBinaryString } from "../support/bytes.ts";
import { digestBody } from "../support/digest.ts";
import { invalid, isObject } from "../support/options.ts";
import { canonicalFields, canonicalMultipart } from "./canonical-form.ts";
import { canonicalJson } from "./canonical-json.ts";

export const FINGERPRINT_VERSION = "1.";
export const NO_FINGERPRINT = `${FINGERPRINT_VERSION}none`;

const BODY_TYPE =
  /^\s*(?:[\w.+-]+\/(?:[\w.+-]+\+)?(json)|application\/x-www-(form)-urlencoded|(multipart)\/form-data)\s*(?:;|$)/i;

/** Gives nothing for a body that has to be compared as bytes. */
function canonicalBody({ bytes, contentType }: RequestBody): string | undefined {
  const [, isJson, isForm, isMultipart] = (bytes.length > 0 && BODY_TYPE.exec(contentType)) || [];
  const tagged = (kind: string, text: string | undefined): string | undefined =>
    text === undefined ? text : `${kind} ${text}`;
  if (isJson) return tagged("json", canonicalJson(decodeUtf8(bytes)?.replace(/^\uFEFF/, "") ?? ""));
  if (isForm) return tagged("form", canonicalFields(toBinaryString(bytes)));
  return isMultipart && tagged("multipart", canonicalMultipart(toBinaryString(bytes), contentType));
}

async function fingerprintOf(text: string): Promise<string> {
  return FINGERPRINT_VERSION + (await digestBody(text));
}

/** Covers the method, the path, the query and the body. */
export async function fingerprintRequest(
  { method, url }: Request,
  body: RequestBody,
  mountPath = "",
): Promise<string> {
  const [, path, query = ""] = /^[^/]*\/\/[^/?#]*([^?#]*)\??([^#]*)/.exec(url) ?? [];
  const content = canonicalBody(body) ?? `bytes ${await digestBody(body.bytes)}`;
  return fingerprintOf(`${method} ${mountPath}${path} ${query ? canonicalFields(query) : "[]"} ${content}`);
}

/** Refuses what JSON would write as `{}` or `null` whatever it holds, since all such values would be equal. */
function keepDistinct(_name: string, value: unknown): unknown {
  if (typeof value === "bigint" || (typeof value === "number" && !Number.isFinite(value)))
    return { $number: `${value}` };
  const isOpaque = isObject(value) && !/Object|Array/.test(Object.prototype.toString.call(value));
  return isOpaque || typeof value === "function"
    ? invalid("a fingerprint or input", "plain JSON data", value)
    : value;
}

/** Covers a value of the user's choosing, whatever the order of its keys. */
export async function fingerprintValue(value: unknown): Promise<string> {
  const json = JSON.stringify(value, keepDistinct) ?? invalid("a fingerprint", "plain JSON data", value);
  return fingerprintOf(`value ${canonicalJson(json) ?? json}`);
}
