const PAGE_BITS = 14;
const PAGE_LENGTH = 1 << PAGE_BITS;
const PAGE_MASK = PAGE_LENGTH - 1;

/**
 * A growing list of 32-bit integers. Past the first page they take four bytes each, and give the collector no work. It
 * grows by pages, since doubling a long list would need three times its memory.
 */
export class IntList {
  /** Lowering this drops the end of the list. */
  length = 0;
  /** Most lists are short, and a plain array is much cheaper to make than a typed one. */
  readonly #firstPage: number[] = [];
  readonly #laterPages: Int32Array[] = [];

  get(index: number): number {
    if (index < PAGE_LENGTH) return this.#firstPage[index] as number;
    return this.#laterPageOf(index)[index & PAGE_MASK] as number;
  }

  set(index: number, value: number): void {
    if (index < PAGE_LENGTH) this.#firstPage[index] = value;
    else this.#laterPageOf(index)[index & PAGE_MASK] = value;
  }

  push(value: number): void {
    const capacity = (1 + this.#laterPages.length) * PAGE_LENGTH;
    if (this.length === capacity) this.#laterPages.push(new Int32Array(PAGE_LENGTH));
    this.set(this.length++, value);
  }

  #laterPageOf(index: number): Int32Array {
    return this.#laterPages[(index >> PAGE_BITS) - 1] as Int32Array;
  }
}
