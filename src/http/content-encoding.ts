/**
 * Tells whether a response's Content-Encoding still describes its bytes. Often it does not: `fetch`
 * decompresses a body and keeps the header, and on Workers the header asks for compression on the way out.
 */
import type { Bytes } from "../support/bytes.ts";
import { type Decompressor, fetchAlwaysDecodes, nativeDecompress } from "../support/runtime.ts";
import { declaredLength } from "./body.ts";

/** How many of a body's first bytes `isDecoded` needs, unless the body is shorter. */
export const SIGNATURE_BYTES = 4;
const MAX_TRIAL_OUTPUT_BYTES = 2 ** 20;

const SIGNATURES = new Map([
  ["gzip", [0x1f, 0x8b]],
  ["x-gzip", [0x1f, 0x8b]],
  ["zstd", [0x28, 0xb5, 0x2f, 0xfd]],
]);

/** The start of a body may end inside a character. */
function isText(bytes: Bytes): boolean {
  try {
    new TextDecoder("utf-8", { fatal: true }).decode(bytes, { stream: true });
    return bytes.length > 1;
  } catch {
    return false;
  }
}

/** RFC 1950: the method is 8, and the first two bytes are a multiple of 31. */
function hasZlibHeader([method = 0, flags = 0]: Bytes): boolean {
  return (method & 0x8f) === 8 && (method * 256 + flags) % 31 === 0 && (flags & 0x20) === 0;
}

/** Brotli and raw deflate have no signature, so this tries to decompress. Returns `undefined` if that cannot tell. */
function decompresses(decompressor: Decompressor, bytes: Bytes, isWhole: boolean): boolean | undefined {
  const decompress = nativeDecompress(decompressor);
  if (!decompress) return undefined;
  try {
    // The decoder ignores whatever follows the end of its stream.
    const { engine } = decompress(bytes, { info: true, maxOutputLength: MAX_TRIAL_OUTPUT_BYTES });
    return engine.bytesWritten === bytes.length;
  } catch (error) {
    const { code } = error as { code?: string };
    if (code === "ERR_BUFFER_TOO_LARGE") return true;
    // The start of a stream is always cut short, so that says nothing.
    return code === "Z_BUF_ERROR" && !isWhole ? undefined : false;
  }
}

/** For a response that `fetch` gave, and whose first bytes do not settle it. */
function fetchHasDecoded(encoding: string, headers: Headers): boolean {
  // One coding that `fetch` does not know makes it leave them all.
  if (fetchAlwaysDecodes()) return /^((x-)?gzip|deflate|br|[, ])+$/.test(encoding);
  // A .gz file starts like gzip once it is decoded, too.
  return encoding === "br" || (encoding === "gzip" && /gzip/.test(headers.get("content-type") ?? ""));
}

/** `bytes` is the whole body or, for one that is still arriving, its start. */
export function isDecoded(response: Response, bytes: Bytes, isWhole: boolean): boolean {
  const { headers, url } = response;
  const encoding = headers.get("content-encoding")?.toLowerCase() ?? "";
  const outermost = encoding.split(",").at(-1)?.trim() ?? "";
  const signature = SIGNATURES.get(outermost);
  if (!signature && outermost !== "br" && outermost !== "deflate") return false;
  if (signature?.some((byte, index) => bytes[index] !== byte)) return true;

  // Only a response that `fetch` gave has a URL. A copy of it keeps the length that it had on the wire.
  if (url && fetchHasDecoded(encoding, headers)) return true;
  const hasLength = isWhole && headers.has("content-length");
  if (hasLength && declaredLength(headers) !== bytes.length) return true;
  if (signature) return false;
  if (outermost === "br")
    return !(decompresses("brotliDecompressSync", bytes, isWhole) ?? (hasLength || !isText(bytes)));
  // Some servers send deflate raw, without the zlib header that HTTP asks for.
  const isZlib = hasZlibHeader(bytes);
  return !(
    decompresses(isZlib ? "inflateSync" : "inflateRawSync", bytes, isWhole) ??
    (isZlib || !isText(bytes))
  );
}
