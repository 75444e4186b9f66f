import type { Bytes } from "./bytes.ts";

const EMPTY: Bytes = /* @__PURE__ */ new Uint8Array();

/** Bytes that arrive in chunks. A list of the chunks would cost a hundred times their size if each were one byte. */
export class ByteBuffer {
  length = 0;
  #storage = EMPTY;

  /** All that has been appended. It is not a copy. */
  get bytes(): Bytes {
    return this.length === this.#storage.length ? this.#storage : this.#storage.subarray(0, this.length);
  }

  append(chunk: Uint8Array): void {
    const needed = this.length + chunk.length;
    if (this.#storage === EMPTY) {
      // Most bodies are one chunk, which needs no copy. It has no room to spare, so it is never written to.
      this.#storage = new Uint8Array(chunk.buffer as ArrayBuffer, chunk.byteOffset, chunk.length);
    } else {
      if (needed > this.#storage.length) this.growTo(Math.max(needed, 2 * this.#storage.length));
      this.#storage.set(chunk, this.length);
    }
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
