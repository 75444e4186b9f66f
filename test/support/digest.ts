import { createHash } from "node:crypto";

/** A stand-in for `crypto.subtle.digest`. The real one finishes on another thread, so fake time can run past it. */
export async function digestOnThisThread(algorithm, data) {
  const bytes = ArrayBuffer.isView(data) ? data : new Uint8Array(data);
  return Uint8Array.from(createHash(algorithm).update(bytes).digest()).buffer;
}
