import { END } from "./characters.ts";
import { IntList } from "./int-list.ts";
import type { Meter, Steps } from "./pace.ts";
import type { Rope } from "./rope.ts";
import { type NameByte, sortByName, sortFewByName } from "./sort.ts";

/** Most objects are within both of these bounds, and sorting them in slices would cost more than the sort. */
const MAX_FEW = 12;
const MAX_SHORT_NAME_BYTES = 64;
const UNITS_PER_MEMBER = 12;

/**
 * Names are ordered as JavaScript orders strings, by their UTF-16. That differs from the order of UTF-8 in one
 * way: U+E000 to U+FFFF, which start with 0xEE or 0xEF, come after the characters that start with 0xF0 to 0xF4.
 */
function inUtf16Order(byte: number): number {
  return byte === 0xee || byte === 0xef ? byte + 0x10 : byte;
}

/** The members of the objects that are still open, as a stack. Each member starts a piece of the rope. */
export class Members {
  readonly #rope: Rope;
  readonly #meter: Meter;
  readonly #firstPieces = new IntList();
  readonly #nameEnds = new IntList();
  readonly #order = new IntList();

  constructor(rope: Rope, meter: Meter) {
    this.#rope = rope;
    this.#meter = meter;
  }

  get count(): number {
    return this.#firstPieces.length;
  }

  startName(): void {
    this.#firstPieces.push(this.#rope.cut());
  }

  endName(): void {
    this.#nameEnds.push(this.#rope.length);
  }

  /**
   * Puts the members from `first` on in the order of their names, just before their object closes. Returns false,
   * and changes nothing, if that is too much work for one step.
   */
  sortIfFew(first: number): boolean {
    if (this.count - first < 2) return true;
    if (this.count - first > MAX_FEW) return false;
    const order = this.#order;
    order.length = 0;
    for (let member = first; member < this.count; member++) {
      if (this.#nameEnds.get(member) - this.#nameStart(member) > MAX_SHORT_NAME_BYTES) return false;
      order.push(member);
    }
    sortFewByName(order, this.#nameByte, this.#meter);
    const closingPiece = this.#rope.cut();
    let lastPiece = this.#firstPieces.get(first) - 1;
    for (let index = 0; index < order.length; index++) {
      lastPiece = this.#append(order.get(index), lastPiece, closingPiece);
    }
    this.#rope.link(lastPiece, closingPiece);
    return true;
  }

  /** Does the same in slices, for any number of members. */
  *sortMany(first: number): Steps {
    const meter = this.#meter;
    const order = this.#order;
    order.length = 0;
    for (let member = first; member < this.count; member++) {
      order.push(member);
      if (meter.spend(UNITS_PER_MEMBER)) yield;
    }
    yield* sortByName(order, this.#nameByte, meter);
    const closingPiece = this.#rope.cut();
    let lastPiece = this.#firstPieces.get(first) - 1;
    for (let index = 0; index < order.length; index++) {
      lastPiece = this.#append(order.get(index), lastPiece, closingPiece);
      if (meter.spend(UNITS_PER_MEMBER)) yield;
    }
    this.#rope.link(lastPiece, closingPiece);
  }

  /** Makes a member follow a piece. Returns the member's last piece, which was written just before the next's first. */
  #append(member: number, piece: number, closingPiece: number): number {
    this.#rope.link(piece, this.#firstPieces.get(member));
    return (member + 1 < this.count ? this.#firstPieces.get(member + 1) : closingPiece) - 1;
  }

  /** The position after a name's opening quote. */
  #nameStart(member: number): number {
    return this.#rope.startOf(this.#firstPieces.get(member)) + 1;
  }

  /** Forgets the members from `first` on, whose object has closed. */
  drop(first: number): void {
    this.#firstPieces.length = first;
    this.#nameEnds.length = first;
  }

  /** A name is compared as it is written, with its escapes and its closing quote. */
  readonly #nameByte: NameByte = (member, offset) => {
    const position = this.#nameStart(member) + offset;
    return position < this.#nameEnds.get(member) ? inUtf16Order(this.#rope.bytes[position] as number) : END;
  };
}
