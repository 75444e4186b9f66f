/**
 * The fingerprint as it was first released, which defines format 1. It is slow and simple, and the tests and the
 * benchmark compare today's code with it. Never change what it computes.
 */
import { hash } from "node:crypto";

type Bytes = Uint8Array<ArrayBuffer>;

let encoder: TextEncoder | undefined;
let decoder: TextDecoder | undefined;

function encodeUtf8(text: string): Bytes {
  encoder ??= new TextEncoder();
  return encoder.encode(text);
}

function toBytes(data: string | Bytes): Bytes {
  return typeof data === "string" ? encodeUtf8(data) : data;
}

/** Gives text that encodes to exactly these bytes, a BOM included, or nothing if they are not UTF-8. */
function decodeUtf8(bytes: Bytes): string | undefined {
  decoder ??= new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
  try {
    return decoder.decode(bytes);
  } catch {
    return undefined;
  }
}

/** One character for each byte, so that string methods work on any bytes without loss. */
function toBinaryString(bytes: Bytes): string {
  let text = "";
  for (let start = 0; start < bytes.length; start += 8192) {
    text += String.fromCharCode.apply(null, bytes.subarray(start, start + 8192) as unknown as number[]);
  }
  return text;
}

const digest = (data) => hash("sha256", data);
const digestBody = (data) =>
  data.length < 4096
    ? digest(data)
    : crypto.subtle.digest("SHA-256", toBytes(data)).then((sum) => Buffer.from(sum).toString("hex"));
const isObject = (value) => typeof value === "object" && value !== null;

function invalid(name) {
  throw new Error(`${name} is not JSON data`);
}

const MAX_DEPTH = 64;

/** `1.50`, `15e-1` and `1.5` are one number. No digit is ever dropped but a leading or trailing zero. */
function canonicalNumber(literal: string): string {
  const parts = /^(-?)(\d+)\.?(\d*)(?:e([-+]?\d{1,9}))?$/i.exec(literal);
  if (!parts) return literal;
  const [, sign, whole, fraction = "", exponent = 0] = parts;
  const digits = whole + fraction;
  let end = digits.length;
  while (digits[end - 1] === "0") end--;
  const significant = digits.slice(0, end).replace(/^0+/, "");
  return significant
    ? `${sign}${significant}e${Number(exponent) - fraction.length + digits.length - end}`
    : `${sign}0`;
}

/** Sorts by name. The sort is stable, so repeated names keep their order. */
function byName([a]: readonly string[], [b]: readonly string[]): number {
  return a === b ? 0 : (a as string) < (b as string) ? -1 : 1;
}

/** Gives nothing for text that is not JSON, or that nests more than 64 deep. */
function canonicalJson(text: string): string | undefined {
  // The text is known to be valid by the time it is scanned, so commas and colons are as good as spaces.
  const tokens = /[[\]{}"]|[\w.+-]+/g;
  const nextToken = (): string => (tokens.exec(text) as RegExpExecArray)[0];

  function readString(): string {
    const start = tokens.lastIndex - 1;
    let end = start + 1;
    let hasEscapes = false;
    for (let code = text.charCodeAt(end); code !== 34; code = text.charCodeAt(++end)) {
      if (code !== 92) continue;
      hasEscapes = true;
      end++;
    }
    tokens.lastIndex = end + 1;
    const literal = text.slice(start, end + 1);
    return hasEscapes ? JSON.stringify(JSON.parse(literal)) : literal;
  }

  function readValue(token: string, depth: number): string {
    if (token === '"') return readString();
    if (token !== "[" && token !== "{") return canonicalNumber(token);
    if (depth === MAX_DEPTH) throw new RangeError();
    // Appending, unlike joining, does not copy a nested value again at each level.
    let canonical = token;
    if (token === "[") {
      for (let item = nextToken(); item !== "]"; item = nextToken())
        canonical += `${readValue(item, depth + 1)},`;
      return `${canonical}]`;
    }
    const members: string[][] = [];
    while (nextToken() !== "}") members.push([readString(), readValue(nextToken(), depth + 1)]);
    for (const [name, value] of members.sort(byName)) canonical += `${name}:${value},`;
    return `${canonical}}`;
  }

  try {
    JSON.parse(text);
    return readValue(nextToken(), 0);
  } catch {
    return undefined;
  }
}

function percentDecode(text: string): string {
  return text.replace(/\+|%([\da-f]{2})/gi, (_, hex?: string) =>
    String.fromCharCode(Number.parseInt(hex ?? "20", 16)),
  );
}

function canonicalFields(encoded: string): string {
  const fields: string[][] = [];
  for (const field of encoded.split("&")) {
    const end = `${field}=`.indexOf("=");
    if (field) fields.push([percentDecode(field.slice(0, end)), percentDecode(field.slice(end + 1))]);
  }
  return JSON.stringify(fields.sort(byName));
}

/** The parts, each with its headers, without the boundary. Gives nothing for a body that does not parse. */
function canonicalMultipart(body: string, contentType: string): string | undefined {
  const [, quoted, boundary = quoted] = /;\s*boundary=(?:"([^"]+)"|([^\s;]+))/i.exec(contentType) ?? [];
  const parts = boundary ? `\r\n${body}`.split(`\r\n--${boundary}`).slice(1) : [];
  if (!/^--\s*$/.test(parts.pop() ?? "")) return undefined;
  const named: string[][] = [];
  for (const part of parts) {
    const headers = part.slice(0, Math.min(8192, part.indexOf("\r\n\r\n") + 1));
    const name = /^\r\n.*?;\s*name=(?:"([^"]*)"|([^\s;]+))/is.exec(headers);
    if (!name) return undefined;
    named.push([name[1] ?? (name[2] as string), part]);
  }
  return named.sort(byName).reduce((text, [, part = ""]) => `${text}${part.length}:${part}`, "");
}

const FINGERPRINT_VERSION = "1.";

const BODY_TYPE =
  /^\s*(?:[\w.+-]+\/(?:[\w.+-]+\+)?(json)|application\/x-www-(form)-urlencoded|(multipart)\/form-data)\s*(?:;|$)/i;

/** Gives nothing for a body that has to be compared as bytes. */
function canonicalBody({ bytes, contentType }): string | undefined {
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
export async function fingerprintRequest({ method, url }: Request, body, mountPath = ""): Promise<string> {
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
