import { isDigit, LOWER_E, MINUS, PLUS, POINT, UPPER_E, writeAscii, ZERO } from "./characters.ts";
import type { JsonCursor } from "./json-cursor.ts";
import { BLOCK_BYTES } from "./pace.ts";

/** A number with a longer exponent is kept as it was written. */
const MAX_EXPONENT_DIGITS = 9;

/**
 * Writes a number as its significant digits and an exponent, so `1.50`, `15e-1` and `1.5` all become `15e-1`.
 * No digit is ever dropped but a leading or trailing zero.
 */
export class NumberReader {
  readonly #cursor: JsonCursor;
  #part: "whole" | "fraction" | "exponent" = "whole";
  #fractionLength = 0;
  #isExponentNegative = false;
  // These are positions in the source.
  #numberStart = 0;
  #partStart = 0;
  // These are positions in the rope.
  #writtenStart = 0;
  #digitsStart = 0;
  #lastNonZeroEnd = 0;

  constructor(cursor: JsonCursor) {
    this.#cursor = cursor;
  }

  start(): void {
    const cursor = this.#cursor;
    this.#numberStart = cursor.position;
    this.#writtenStart = cursor.rope.length;
    if (cursor.peek() === MINUS) cursor.copyByte();
    this.#part = "whole";
    this.#partStart = cursor.position;
    this.#digitsStart = cursor.rope.length;
    this.#lastNonZeroEnd = cursor.rope.length;
    this.#fractionLength = 0;
  }

  /** Reads at most a block of digits from each part. Returns true when the number has ended. */
  continue(): boolean {
    const cursor = this.#cursor;
    this.#readDigits();
    const next = cursor.peek();
    if (isDigit(next)) return false;

    const length = cursor.position - this.#partStart;
    const hasLeadingZero = this.#part === "whole" && length > 1 && cursor.source[this.#partStart] === ZERO;
    if (length === 0 || hasLeadingZero) {
      cursor.isValid = false;
      return true;
    }
    if (this.#part === "fraction") this.#fractionLength = length;
    if (this.#part === "whole" && next === POINT) {
      this.#startPart("fraction");
      return this.continue();
    }
    if (this.#part !== "exponent" && (next === LOWER_E || next === UPPER_E)) {
      this.#startPart("exponent");
      return this.continue();
    }
    if (this.#part !== "exponent") this.#finish(0);
    else if (length <= MAX_EXPONENT_DIGITS) this.#finish(this.#exponent());
    else this.#keepAsWritten();
    return true;
  }

  #startPart(part: "fraction" | "exponent"): void {
    const cursor = this.#cursor;
    cursor.position++;
    if (part === "exponent") {
      this.#isExponentNegative = cursor.peek() === MINUS;
      if (this.#isExponentNegative || cursor.peek() === PLUS) cursor.position++;
    }
    this.#part = part;
    this.#partStart = cursor.position;
  }

  /** Copies the digits before the exponent, from the first that is not zero. */
  #readDigits(): void {
    const { source, rope } = this.#cursor;
    const target = rope.bytes;
    const blockEnd = Math.min(this.#cursor.position + BLOCK_BYTES, source.length);
    let { position } = this.#cursor;
    let { length } = rope;
    if (this.#part === "exponent") {
      while (position < blockEnd && isDigit(source[position] as number)) position++;
    } else {
      if (length === this.#digitsStart) while (position < blockEnd && source[position] === ZERO) position++;
      let lastNonZeroEnd = this.#lastNonZeroEnd;
      for (; position < blockEnd; position++) {
        const byte = source[position] as number;
        if (!isDigit(byte)) break;
        target[length++] = byte;
        if (byte !== ZERO) lastNonZeroEnd = length;
      }
      this.#lastNonZeroEnd = lastNonZeroEnd;
    }
    this.#cursor.position = position;
    rope.length = length;
  }

  #exponent(): number {
    const { source, position: end } = this.#cursor;
    let value = 0;
    for (let position = this.#partStart; position < end; position++) {
      value = value * 10 + (source[position] as number) - ZERO;
    }
    return this.#isExponentNegative ? 0 - value : value;
  }

  #finish(exponent: number): void {
    const { rope } = this.#cursor;
    if (rope.length === this.#digitsStart) {
      rope.push(ZERO);
      return;
    }
    const trailingZeros = rope.length - this.#lastNonZeroEnd;
    rope.length = this.#lastNonZeroEnd;
    rope.push(LOWER_E);
    const power = exponent - this.#fractionLength + trailingZeros;
    if (power >= 0 && power <= 9) rope.push(ZERO + power);
    else rope.length = writeAscii(rope.bytes, rope.length, `${power}`);
  }

  #keepAsWritten(): void {
    const { source, position, rope } = this.#cursor;
    rope.bytes.set(source.subarray(this.#numberStart, position), this.#writtenStart);
    rope.length = this.#writtenStart + position - this.#numberStart;
  }
}
