/**
 * What makes two requests the same. Fingerprints are stored and go into `downstreamKey`, so the result for a
 * given request must not change without a new version.
 */
import type { RequestBody } from "../http/body.ts";
import { type Bytes, decodeUtf8, toBinaryString } from "../support/bytes.ts";
import { digest, digestBody } from "../support/digest.ts";
import { invalid, isObject } from "../support/options.ts";
import { canonicalFields, canonicalMultipart } from "./canonical-form.ts";
import { canonicalJson } from "./canonical-json.ts";

export const FINGERPRINT_VERSION = "1.";
export const NO_FINGERPRINT = `${FINGERPRINT_VERSION}none`;

function canonicalBody({ bytes, contentType }: RequestBody): [kind: string, content: string | Bytes] {
  const kind =
    /^\s*(?:[\w.+-]+\/(?:[\w.+-]+\+)?(json)|application\/x-www-(form)-urlencoded|(multipart)\/form-data)\s*(?:;|$)/i.exec(
      contentType,
    );
  let canonical: string | undefined;
  if (kind?.[1]) canonical = canonicalJson(decodeUtf8(bytes)?.replace(/^\uFEFF/, "") ?? "");
  if (kind?.[2]) canonical = canonicalFields(toBinaryString(bytes));
  if (kind?.[3]) canonical = canonicalMultipart(toBinaryString(bytes), contentType);
  if (canonical === undefined || bytes.length === 0) return ["bytes", bytes];
  return [kind?.[1] ? "json" : kind?.[2] ? "form" : "multipart", canonical];
}

/** Covers the method, the path, the query and the body. */
export async function fingerprintRequest(
  { method, url }: Request,
  body: RequestBody,
  mountPath = "",
): Promise<string> {
  const [, path, query = ""] = /^[^/]*\/\/[^/?#]*([^?#]*)\??([^#]*)/.exec(url) ?? [];
  const [kind, content] = canonicalBody(body);
  return (
    FINGERPRINT_VERSION +
    digest(`${method} ${mountPath}${path} ${canonicalFields(query)} ${kind} ${await digestBody(content)}`)
  );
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
  return FINGERPRINT_VERSION + digest(`value ${await digestBody(canonicalJson(json) ?? json)}`);
}
