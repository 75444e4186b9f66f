/**
 * What makes two requests the same. Fingerprints are stored and go into `downstreamKey`, so the result for a
 * given request must not change without a new version.
 */
import type { RequestBody } from "../http/body.ts";
import { decodeUtf8, toBinaryString } from "../support/bytes.ts";
import { digest, digestBody } from "../support/digest.ts";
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
  // `curl -d` labels JSON as a form, and in JSON a plus is not a space.
  if (isForm && !/^\s*[[{"]/.test(toBinaryString(bytes.subarray(0, 64))))
    return tagged("form", canonicalFields(toBinaryString(bytes)));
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

/** JSON writes some values as `{}` or `null` whatever they hold, which would make all of them equal. */
function keepDistinct(_name: string, value: unknown): unknown {
  if (typeof value === "bigint" || (typeof value === "number" && !Number.isFinite(value)))
    return { $number: `${value}` };
  if (value instanceof ArrayBuffer) return { $bytes: digest(new Uint8Array(value)) };
  const isPlain =
    !isObject(value) ||
    [null, Object.prototype].includes(Object.getPrototypeOf(value)) ||
    Array.isArray(value);
  const isOpaque = typeof value === "function" || (!isPlain && Object.keys(value).length === 0);
  return isOpaque ? invalid("a fingerprint or input", "JSON data or an ArrayBuffer", value) : value;
}

/** Covers a value of the user's choosing, whatever the order of its keys. */
export async function fingerprintValue(value: unknown): Promise<string> {
  const json = JSON.stringify(value, keepDistinct) ?? invalid("a fingerprint", "plain JSON data", value);
  return fingerprintOf(`value ${canonicalJson(json) ?? json}`);
}
