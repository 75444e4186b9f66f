import type { Bytes } from "../../support/bytes.ts";
import type { HashWriter } from "./hash-writer.ts";
import { IntList } from "./int-list.ts";
import { BLOCK_BYTES, type Meter, type Steps } from "./pace.ts";

const UNITS_PER_PIECE = 16;
const SLAB_BYTES = 32 * 1024;

let slab: { buffer: ArrayBuffer; used: number } | undefined;

/** A buffer of its own costs more than parsing a small body does, so small ropes are cut from a shared one. */
function allocate(bytes: number): Bytes {
  if (bytes > SLAB_BYTES / 8) return new Uint8Array(bytes);
  if (!slab || slab.used + bytes > SLAB_BYTES) slab = { buffer: new ArrayBuffer(SLAB_BYTES), used: 0 };
  slab.used += bytes;
  return new Uint8Array(slab.buffer, slab.used - bytes, bytes);
}

/**
 * A text whose pieces can be put in another order without being moved. Sorting an object by moving its members
 * would copy a nested value again at every level.
 *
 * Pieces are numbered as they are written, and each is followed by the next until `link` says otherwise.
 */
export class Rope {
  readonly bytes: Bytes;
  /** Writers put their bytes here, and move this on. */
  length = 0;
  readonly #starts = new IntList();
  readonly #successors = new IntList();

  constructor(capacity: number) {
    this.bytes = allocate(capacity);
    this.cut();
  }

  push(byte: number): void {
    this.bytes[this.length++] = byte;
  }

  /** Starts a new piece, and returns its number. */
  cut(): number {
    this.#starts.push(this.length);
    this.#successors.push(this.#starts.length);
    return this.#starts.length - 1;
  }

  startOf(piece: number): number {
    return this.#starts.get(piece);
  }

  link(piece: number, successor: number): void {
    this.#successors.set(piece, successor);
  }

  *writeTo(writer: HashWriter, meter: Meter): Steps {
    const last = this.cut();
    for (let piece = 0; piece !== last; piece = this.#successors.get(piece)) {
      const end = this.startOf(piece + 1);
      for (let from = this.startOf(piece); from < end; from += BLOCK_BYTES) {
        const to = Math.min(from + BLOCK_BYTES, end);
        writer.bytes(this.bytes, from, to);
        if (meter.spend(UNITS_PER_PIECE + to - from)) yield;
      }
    }
  }
}
