import { type Bytes, encodeUtf8 } from "../../support/bytes.ts";
import { digestBody, type IncrementalDigest, startDigest } from "../../support/digest.ts";
import { MAX_CHARACTER_BYTES, writeAscii, writeJsonCharacter } from "./characters.ts";
import { BLOCK_BYTES } from "./pace.ts";

const BUFFER_BYTES = 2 * BLOCK_BYTES;

/** Up to this length, a loop copies faster than a call to `set` does. */
const MAX_LOOP_BYTES = 64;

/** The buffer of the writer that finished last. A new one would cost more than the rest of a small fingerprint. */
let spareBuffer: Bytes | undefined;

/** Hashes a text as it is written, so that the text is never in memory all at once. */
export class HashWriter {
  readonly #buffer: Bytes;
  #length = 0;
  /** Only a text that overflows the buffer needs this. */
  #digest: IncrementalDigest | undefined;

  constructor() {
    this.#buffer = spareBuffer ?? new Uint8Array(BUFFER_BYTES);
    spareBuffer = undefined;
  }

  /** Writes any text, as UTF-8. */
  text(text: string): void {
    if (text.length <= BLOCK_BYTES && !/[^ -~]/.test(text)) {
      this.ascii(text);
    } else {
      const bytes = encodeUtf8(text);
      this.bytes(bytes, 0, bytes.length);
    }
  }

  /** Writes ASCII text of at most a block. */
  ascii(text: string): void {
    this.#makeRoom(text.length);
    this.#length = writeAscii(this.#buffer, this.#length, text);
  }

  bytes(source: Bytes, start: number, end: number): void {
    if (end - start > MAX_LOOP_BYTES) {
      for (let from = start; from < end; from += BLOCK_BYTES) {
        const block = source.subarray(from, Math.min(from + BLOCK_BYTES, end));
        this.#makeRoom(block.length);
        this.#buffer.set(block, this.#length);
        this.#length += block.length;
      }
    } else {
      this.#makeRoom(end - start);
      const buffer = this.#buffer;
      let length = this.#length;
      for (let position = start; position < end; position++) buffer[length++] = source[position] as number;
      this.#length = length;
    }
  }

  /** Writes at most a block of bytes, each as the UTF-8 of the character with that number. */
  latin1(source: Bytes, start: number, end: number): void {
    this.#makeRoom(2 * (end - start));
    const buffer = this.#buffer;
    let length = this.#length;
    for (let position = start; position < end; position++) {
      const byte = source[position] as number;
      if (byte < 0x80) {
        buffer[length++] = byte;
      } else {
        buffer[length++] = 0xc0 | (byte >> 6);
        buffer[length++] = 0x80 | (byte & 0x3f);
      }
    }
    this.#length = length;
  }

  /** Writes a character as it is spelt inside a JSON string. */
  jsonCharacter(codePoint: number): void {
    this.#makeRoom(MAX_CHARACTER_BYTES);
    this.#length = writeJsonCharacter(this.#buffer, this.#length, codePoint);
  }

  /** Returns the SHA-256 of all that was written. The writer must not be used again. */
  finish(): string | Promise<string> {
    const rest = this.#buffer.subarray(0, this.#length);
    spareBuffer = this.#buffer;
    if (!this.#digest) return digestBody(rest);
    this.#digest.update(rest);
    return this.#digest.finish();
  }

  #makeRoom(bytes: number): void {
    if (this.#length + bytes <= BUFFER_BYTES) return;
    this.#digest ??= startDigest();
    this.#digest.update(this.#buffer.subarray(0, this.#length));
    this.#length = 0;
  }
}
