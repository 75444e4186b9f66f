import type { Bytes } from "./bytes.ts";

/** Bytes that arrive in chunks. A list of the chunks would cost a hundred times their size if each were one byte. */
export class ByteBuffer {
  length = 0;
  #storage: Bytes = new Uint8Array();

  /** A view of all that has been appended. */
  get bytes(): Bytes {
    return this.#storage.subarray(0, this.length);
  }

  append(chunk: Uint8Array): void {
    const needed = this.length + chunk.length;
    if (needed > this.#storage.length) this.growTo(Math.max(needed, 2 * this.#storage.length));
    this.#storage.set(chunk, this.length);
    this.length = needed;
  }

  /** Makes room for this many bytes in all, which saves copying when the size is known. */
  growTo(capacity: number): void {
    if (capacity <= this.#storage.length) return;
    const storage = new Uint8Array(capacity);
    storage.set(this.bytes);
    this.#storage = storage;
  }
}
