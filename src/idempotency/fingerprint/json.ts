/**
 * One spelling for each JSON value: names sorted, no spacing, escapes and numbers normalised, and a comma after
 * every item. It works on the bytes, because `JSON.parse` would round long numbers, drop repeated names, and
 * hold the event loop and many times the body's memory.
 */
import { type Bytes, decodeUtf8 } from "../../support/bytes.ts";
import {
  CLOSE_BRACE,
  CLOSE_BRACKET,
  COLON,
  COMMA,
  isDigit,
  MINUS,
  OPEN_BRACE,
  OPEN_BRACKET,
  QUOTE,
  unitAt,
} from "./characters.ts";
import { isSpace, JsonCursor } from "./json-cursor.ts";
import { Members } from "./json-members.ts";
import { NumberReader } from "./json-number.ts";
import { BLOCK_BYTES, type Meter, type Steps } from "./pace.ts";
import { Rope } from "./rope.ts";

const MAX_DEPTH = 64;
const UNITS_PER_STEP = 12;

type State =
  // What the parser expects next. A container may also close before its first item, or in place of a comma.
  | "first-value"
  | "value"
  | "first-name"
  | "name"
  | "colon"
  | "comma"
  // It has read a block of a long token, and has more of it to read.
  | "in-name"
  | "in-string"
  | "in-number"
  // It is at the closing brace of an object that must be sorted in slices.
  | "large-object";

/** The place of an array in the stack of containers. An object's holds the index of its first member. */
const ARRAY = -1;

/** JSON's grammar as a state machine, which can stop anywhere in the text. */
class Parser {
  readonly #cursor: JsonCursor;
  readonly #number: NumberReader;
  readonly #members: Members;
  readonly #containers: number[] = [];
  #state: State = "value";

  constructor(cursor: JsonCursor) {
    this.#cursor = cursor;
    this.#number = new NumberReader(cursor);
    this.#members = new Members(cursor.rope, cursor.meter);
  }

  /** Returns whether the text is one JSON value. */
  *parse(): Steps<boolean> {
    const cursor = this.#cursor;
    while (cursor.isValid && (cursor.position < cursor.source.length || this.#isInToken())) {
      if (cursor.meter.spend(this.#readBlock())) yield;
      if (this.#state === "large-object") {
        yield* this.#members.sortMany(this.#innermost());
        this.#close();
      }
    }
    return cursor.isValid && this.#state === "comma" && this.#containers.length === 0;
  }

  /** Reads about a block, or up to the end of an object that is too large to sort at once. Returns the work done. */
  #readBlock(): number {
    const cursor = this.#cursor;
    const { source, position: start } = cursor;
    const end = Math.min(start + BLOCK_BYTES, source.length);
    let steps = 0;
    if (this.#isInToken()) this.#continueToken();
    for (; cursor.position < end && cursor.isValid && this.#state !== "large-object"; steps++) {
      this.#step(source[cursor.position] as number);
    }
    return steps * UNITS_PER_STEP + cursor.position - start;
  }

  #step(byte: number): void {
    const cursor = this.#cursor;
    const state = this.#state;
    if (isSpace(byte)) {
      cursor.skipSpace();
    } else if (byte === CLOSE_BRACE || byte === CLOSE_BRACKET) {
      this.#endContainer(byte);
    } else if (state === "value" || state === "first-value") {
      this.#startValue(byte);
    } else if (byte === COMMA && state === "comma" && this.#containers.length > 0) {
      cursor.position++;
      this.#state = this.#innermost() === ARRAY ? "value" : "name";
    } else if (byte === QUOTE && (state === "name" || state === "first-name")) {
      this.#members.startName();
      cursor.copyByte();
      this.#continueName();
    } else if (byte === COLON && state === "colon") {
      cursor.copyByte();
      this.#state = "value";
    } else {
      cursor.isValid = false;
    }
  }

  #startValue(byte: number): void {
    const cursor = this.#cursor;
    if (byte === QUOTE) {
      cursor.copyByte();
      this.#continueString();
    } else if (byte === MINUS || isDigit(byte)) {
      this.#number.start();
      this.#continueNumber();
    } else if (byte === OPEN_BRACKET || byte === OPEN_BRACE) {
      if (this.#containers.length === MAX_DEPTH) cursor.isValid = false;
      this.#containers.push(byte === OPEN_BRACKET ? ARRAY : this.#members.count);
      cursor.copyByte();
      this.#state = byte === OPEN_BRACKET ? "first-value" : "first-name";
    } else {
      const letter = String.fromCharCode(byte);
      cursor.copyWord(letter === "t" ? "true" : letter === "f" ? "false" : "null");
      this.#endValue();
    }
  }

  #isInToken(): boolean {
    return this.#state === "in-name" || this.#state === "in-string" || this.#state === "in-number";
  }

  #continueToken(): void {
    if (this.#state === "in-name") this.#continueName();
    else if (this.#state === "in-string") this.#continueString();
    else this.#continueNumber();
  }

  #continueName(): void {
    if (this.#cursor.continueString()) {
      this.#members.endName();
      this.#state = "colon";
    } else {
      this.#state = "in-name";
    }
  }

  #continueString(): void {
    if (this.#cursor.continueString()) this.#endValue();
    else this.#state = "in-string";
  }

  #continueNumber(): void {
    if (this.#number.continue()) this.#endValue();
    else this.#state = "in-number";
  }

  #endValue(): void {
    if (this.#containers.length > 0) this.#cursor.rope.push(COMMA);
    this.#state = "comma";
  }

  #innermost(): number {
    return this.#containers[this.#containers.length - 1] as number;
  }

  #endContainer(closer: number): void {
    const state = this.#state;
    const mayEnd =
      this.#containers.length > 0 && (state === "comma" || state === "first-value" || state === "first-name");
    if (!mayEnd || closer !== (this.#innermost() === ARRAY ? CLOSE_BRACKET : CLOSE_BRACE)) {
      this.#cursor.isValid = false;
    } else if (closer === CLOSE_BRACKET || this.#members.sortIfFew(this.#innermost())) {
      this.#close();
    } else {
      this.#state = "large-object";
    }
  }

  #close(): void {
    const container = this.#containers.pop() as number;
    if (container !== ARRAY) this.#members.drop(container);
    this.#cursor.copyByte();
    this.#endValue();
  }
}

function* isUtf8(bytes: Bytes, meter: Meter): Steps<boolean> {
  for (let start = 0, end = 0; start < bytes.length; start = end) {
    end = start + BLOCK_BYTES;
    // A block ends between characters. Up to three bytes of the form 10xxxxxx continue one.
    for (let extra = 0; extra < 3 && unitAt(bytes, end) >> 6 === 0b10; extra++) end++;
    if (decodeUtf8(bytes.subarray(start, end)) === undefined) return false;
    if (meter.spend(2 * BLOCK_BYTES)) yield;
  }
  return true;
}

/** Returns the canonical text, or `undefined` if the bytes are not JSON in UTF-8, or nest more than 64 deep. */
export function* parseJson(source: Bytes, meter: Meter): Steps<Rope | undefined> {
  // Nothing grows more than `1,` does, to `1e0,`. A lone `1` needs two bytes more.
  const cursor = new JsonCursor(source, new Rope(2 * source.length + 2), meter);
  const hasByteOrderMark = source[0] === 0xef && source[1] === 0xbb && source[2] === 0xbf;
  if (hasByteOrderMark) cursor.position = 3;
  if (!(yield* new Parser(cursor).parse())) return undefined;
  return !cursor.hasNonAscii || (yield* isUtf8(source, meter)) ? cursor.rope : undefined;
}
