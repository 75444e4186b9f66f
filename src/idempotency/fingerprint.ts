/**
 * What makes two requests the same. A fingerprint is the SHA-256 of a canonical text, which the files in
 * `fingerprint/` write in linear time and in slices. Fingerprints are stored and go into `downstreamKey`, so
 * the result for a given request must not change without a new version.
 */
import type { RequestBody } from "../http/body.ts";
import { type Bytes, encodeUtf8 } from "../support/bytes.ts";
import { digest, digestBody } from "../support/digest.ts";
import { invalid, isObject } from "../support/options.ts";
import { toLatin1 } from "./fingerprint/characters.ts";
import { queryUnits, writeFields } from "./fingerprint/fields.ts";
import { HashWriter } from "./fingerprint/hash-writer.ts";
import { parseJson } from "./fingerprint/json.ts";
import { parseMultipart, writeMultipart } from "./fingerprint/multipart.ts";
import { Meter, runInSlices, type Steps } from "./fingerprint/pace.ts";

export const FINGERPRINT_VERSION = "1.";
export const NO_FINGERPRINT = `${FINGERPRINT_VERSION}none`;

type Format = "json" | "form" | "multipart";

const BODY_TYPE =
  /^\s*(?:[\w.+-]+\/(?:[\w.+-]+\+)?(json)|application\/x-www-(form)-urlencoded|(multipart)\/form-data)\s*(?:;|$)/i;

/** `curl -d` labels JSON as a form, and in JSON a plus is not a space. */
function looksLikeJson(bytes: Bytes): boolean {
  return /^\s*[[{"]/.test(toLatin1(bytes.subarray(0, 64)));
}

/** Returns `undefined` for a body that is compared as bytes. */
function formatOf({ bytes, contentType }: RequestBody): Format | undefined {
  if (bytes.length === 0) return undefined;
  // This is what nearly every client sends, and it needs no parsing.
  if (contentType === "application/json") return "json";
  const [, isJson, isForm, isMultipart] = BODY_TYPE.exec(contentType) ?? [];
  if (isJson) return "json";
  if (isForm && !looksLikeJson(bytes)) return "form";
  return isMultipart ? "multipart" : undefined;
}

/** Returns false, and writes nothing, if the body does not parse. */
function* writeBody(
  { bytes, contentType }: RequestBody,
  format: Format,
  writer: HashWriter,
  meter: Meter,
): Steps<boolean> {
  if (format === "json") {
    const json = yield* parseJson(bytes, meter);
    if (!json) return false;
    writer.ascii("json ");
    yield* json.writeTo(writer, meter);
  } else if (format === "form") {
    writer.ascii("form ");
    yield* writeFields(bytes, writer, meter);
  } else {
    const parts = yield* parseMultipart(bytes, contentType, meter);
    if (!parts) return false;
    writer.ascii("multipart ");
    yield* writeMultipart(bytes, parts, writer, meter);
  }
  return true;
}

async function fingerprintOf(text: string): Promise<string> {
  return FINGERPRINT_VERSION + (await digestBody(text));
}

/** Covers the method, the path, the query and the body. */
export async function fingerprintRequest(
  { method, url }: Pick<Request, "method" | "url">,
  body: RequestBody,
  mountPath = "",
): Promise<string> {
  const [, path, query] = /^[^/]*\/\/[^/?#]*([^?#]*)\??([^#]*)/.exec(url) ?? [];
  const target = mountPath + path;
  const format = formatOf(body);
  // With nothing to parse, the text is short enough to hash as it is.
  if (!query && !format) return fingerprintOf(`${method} ${target} [] bytes ${await digestBody(body.bytes)}`);

  const writer = new HashWriter();
  const meter = new Meter();
  for (const part of [method, target]) {
    writer.text(part);
    writer.ascii(" ");
  }
  if (query) await runInSlices(writeFields(queryUnits(query), writer, meter));
  else writer.ascii("[]");
  writer.ascii(" ");
  const isWritten = format && (await runInSlices(writeBody(body, format, writer, meter)));
  if (!isWritten) writer.ascii(`bytes ${await digestBody(body.bytes)}`);
  return FINGERPRINT_VERSION + (await writer.finish());
}

/** It does not compare with `Object.prototype`, since under Jest a parsed body has another realm's. */
function isPlainObject(value: object): boolean {
  const prototype = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

/** JSON writes some values as `{}` or `null` whatever they hold, which would make all of them equal. */
function keepDistinct(_name: string, value: unknown): unknown {
  if (typeof value === "bigint" || (typeof value === "number" && !Number.isFinite(value)))
    return { $number: `${value}` };
  if (value instanceof ArrayBuffer) return { $bytes: digest(new Uint8Array(value)) };
  const isPlain = !isObject(value) || Array.isArray(value) || isPlainObject(value);
  const isOpaque = typeof value === "function" || (!isPlain && Object.keys(value).length === 0);
  return isOpaque ? invalid("a fingerprint or input", "JSON data or an ArrayBuffer", value) : value;
}

/**
 * Covers a value of the user's choosing, whatever the order of its keys. The value is serialised in one step,
 * since its owner could change it between slices.
 */
export async function fingerprintValue(value: unknown): Promise<string> {
  const text = JSON.stringify(value, keepDistinct) ?? invalid("a fingerprint", "plain JSON data", value);
  const meter = new Meter();
  const json = await runInSlices(parseJson(encodeUtf8(text), meter));
  // A value that nests too deep to be sorted is compared as it is.
  if (!json) return fingerprintOf(`value ${text}`);
  const writer = new HashWriter();
  writer.ascii("value ");
  await runInSlices(json.writeTo(writer, meter));
  return FINGERPRINT_VERSION + (await writer.finish());
}
