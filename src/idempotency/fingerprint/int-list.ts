const PAGE_BITS = 14;
const PAGE_LENGTH = 1 << PAGE_BITS;
const PAGE_MASK = PAGE_LENGTH - 1;
const FIRST_CAPACITY = 16;

/**
 * A growing list of 32-bit integers. Millions of them take four bytes each, and give the collector no work. It
 * grows by pages, since doubling a long list would need three times its memory.
 */
export class IntList {
  /** Lowering this drops the end of the list. */
  length = 0;
  #capacity = FIRST_CAPACITY;
  readonly #pages = [new Int32Array(FIRST_CAPACITY)];

  get(index: number): number {
    return (this.#pages[index >> PAGE_BITS] as Int32Array)[index & PAGE_MASK] as number;
  }

  set(index: number, value: number): void {
    (this.#pages[index >> PAGE_BITS] as Int32Array)[index & PAGE_MASK] = value;
  }

  push(value: number): void {
    if (this.length === this.#capacity) this.#grow();
    this.set(this.length++, value);
  }

  #grow(): void {
    if (this.#capacity >= PAGE_LENGTH) {
      this.#pages.push(new Int32Array(PAGE_LENGTH));
      this.#capacity += PAGE_LENGTH;
    } else {
      // Most lists are short, so the first page reaches its full length in steps.
      this.#capacity *= 4;
      const page = new Int32Array(this.#capacity);
      page.set(this.#pages[0] as Int32Array);
      this.#pages[0] = page;
    }
  }
}
