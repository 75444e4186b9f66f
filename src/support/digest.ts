/** SHA-256 in hex, by the cheapest means that the runtime has. All of them give the same digest. */
import { type Bytes, toBytes, toHex } from "./bytes.ts";
import { nativeHash } from "./runtime.ts";
import { sha256 } from "./sha256.ts";

let native: ReturnType<typeof nativeHash> | false;

export function digest(data: string | Bytes): string {
  native ??= nativeHash() ?? false;
  return native ? native("sha256", data) : sha256(toBytes(data));
}

/** Hashes a list so that no two lists collide. JSON also keeps lone surrogates apart, which UTF-8 does not. */
export function digestOf(...parts: unknown[]): string {
  return digest(JSON.stringify(parts));
}

/** For bodies: past a few kilobytes, Web Crypto's speed is worth its asynchronous call. */
export function digestBody(data: string | Bytes): string | Promise<string> {
  return data.length < 4096 ? digest(data) : crypto.subtle.digest("SHA-256", toBytes(data)).then(toHex);
}
