import type { Bytes } from "../../support/bytes.ts";
import {
  BACKSLASH,
  CARRIAGE_RETURN,
  joinSurrogates,
  LINE_FEED,
  LOWER_U,
  QUOTE,
  readHex,
  SPACE,
  TAB,
  unitAt,
  writeJsonCharacter,
} from "./characters.ts";
import { BLOCK_BYTES, type Meter } from "./pace.ts";
import type { Rope } from "./rope.ts";

/** The letters that may follow a backslash, other than `u`, and the characters that they stand for. */
const ESCAPE_LETTERS = '"\\/bfnrt';
const ESCAPED_CHARACTERS = '"\\/\b\f\n\r\t';

/** A run of plain characters is copied byte by byte for this long, and then by words. */
const MAX_SHORT_RUN_BYTES = 64;
const UNITS_PER_ESCAPE = 24;
const HIGH_BITS = 0x80808080 | 0;

/** Whether none of four bytes is a quote, a backslash or a control character. */
function isPlainWord(word: number): boolean {
  // An ASCII byte gains its high bit when more is taken from it than it holds. XOR turns a match into a zero.
  const controls = word - 0x20202020;
  const quotes = (word ^ 0x22222222) - 0x01010101;
  const backslashes = (word ^ 0x5c5c5c5c) - 0x01010101;
  return ((controls | quotes | backslashes) & ~word & HIGH_BITS) === 0;
}

export function isSpace(byte: number): boolean {
  return byte === SPACE || byte === LINE_FEED || byte === CARRIAGE_RETURN || byte === TAB;
}

/**
 * A place in a JSON text, from which tokens are copied to a rope. A token can be as long as the body, so each
 * method that loops stops after a block.
 */
export class JsonCursor {
  position = 0;
  /** Once this is false, what has been written means nothing. */
  isValid = true;
  /** Whether a string had a byte past ASCII, so that the text must be checked for being UTF-8. */
  hasNonAscii = false;
  readonly source: Bytes;
  readonly rope: Rope;
  readonly meter: Meter;
  #words: DataView | undefined;

  constructor(source: Bytes, rope: Rope, meter: Meter) {
    this.meter = meter;
    this.source = source;
    this.rope = rope;
  }

  peek(): number {
    return unitAt(this.source, this.position);
  }

  copyByte(): void {
    this.rope.push(this.source[this.position++] as number);
  }

  copyWord(word: string): void {
    for (let index = 0; index < word.length; index++) {
      if (this.peek() === word.charCodeAt(index)) this.copyByte();
      else this.isValid = false;
    }
  }

  /** Skips at most a block of white space. */
  skipSpace(): void {
    const source = this.source;
    const blockEnd = Math.min(this.position + BLOCK_BYTES, source.length);
    let position = this.position;
    while (position < blockEnd && isSpace(source[position] as number)) position++;
    this.position = position;
  }

  /**
   * Goes on with a string whose opening quote has been copied, and spells it as `JSON.stringify` would. Returns
   * true when the string has ended.
   */
  continueString(): boolean {
    const blockEnd = Math.min(this.position + BLOCK_BYTES, this.source.length);
    while (this.isValid) {
      const shortEnd = Math.min(this.position + MAX_SHORT_RUN_BYTES, blockEnd);
      this.#copyPlainBytes(shortEnd);
      if (this.position === shortEnd) {
        this.#copyPlainWords(blockEnd);
        this.#copyPlainBytes(blockEnd);
      }
      const byte = this.peek();
      if (byte === QUOTE) {
        this.copyByte();
        break;
      }
      // A control character is not allowed in a string, and neither is the end of the text.
      if (byte < SPACE) this.isValid = false;
      else if (this.position >= blockEnd) return false;
      else this.#respellEscape();
    }
    return true;
  }

  /** Copies up to the next quote, backslash or control character. */
  #copyPlainBytes(end: number): void {
    const source = this.source;
    const target = this.rope.bytes;
    let { position } = this;
    let { length } = this.rope;
    let allBits = 0;
    for (; position < end; position++) {
      const byte = source[position] as number;
      if (byte === QUOTE || byte === BACKSLASH || byte < SPACE) break;
      target[length++] = byte;
      allBits |= byte;
    }
    if (allBits >= 0x80) this.hasNonAscii = true;
    this.position = position;
    this.rope.length = length;
  }

  /** Does the same four bytes at a time, for long strings such as files in base64. It may stop a little early. */
  #copyPlainWords(end: number): void {
    const { source, rope, position: start } = this;
    this.#words ??= new DataView(source.buffer, source.byteOffset, source.length);
    const words = this.#words;
    let position = start;
    let allBits = 0;
    for (; position + 4 <= end; position += 4) {
      const word = words.getInt32(position, true);
      if (!isPlainWord(word)) break;
      allBits |= word;
    }
    if (allBits & HIGH_BITS) this.hasNonAscii = true;
    rope.bytes.set(source.subarray(start, position), rope.length);
    rope.length += position - start;
    this.position = position;
  }

  #respellEscape(): void {
    this.meter.add(UNITS_PER_ESCAPE);
    let codePoint = this.#unicodeEscapeAt(this.position);
    if (codePoint === undefined) {
      const letter = String.fromCharCode(unitAt(this.source, this.position + 1));
      const index = ESCAPE_LETTERS.indexOf(letter);
      if (index < 0) {
        this.isValid = false;
        return;
      }
      codePoint = ESCAPED_CHARACTERS.charCodeAt(index);
      this.position += 2;
    } else {
      const next = codePoint >= 0xd800 ? this.#unicodeEscapeAt(this.position + 6) : undefined;
      const pair = next === undefined ? undefined : joinSurrogates(codePoint, next);
      codePoint = pair ?? codePoint;
      this.position += pair === undefined ? 6 : 12;
    }
    this.rope.length = writeJsonCharacter(this.rope.bytes, this.rope.length, codePoint);
  }

  #unicodeEscapeAt(position: number): number | undefined {
    const source = this.source;
    const isEscape = unitAt(source, position) === BACKSLASH && unitAt(source, position + 1) === LOWER_U;
    return isEscape ? readHex(source, position + 2, 4) : undefined;
  }
}
