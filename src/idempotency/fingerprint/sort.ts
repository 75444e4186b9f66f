/**
 * Sorts by name, in linear time and in slices, which `Array.prototype.sort` cannot do. It is a radix sort: it
 * orders a range by one byte of the names, and then each run of equal bytes by the next. It is stable, so
 * repeated names keep their order.
 */
import { END } from "./characters.ts";
import type { IntList } from "./int-list.ts";
import type { Meter, Steps } from "./pace.ts";

/** Returns a byte of an item's name, or `END` just past the name's last one. */
export type NameByte = (item: number, offset: number) => number;

/** Items whose names are equal before `offset`. */
interface Range {
  start: number;
  end: number;
  offset: number;
}

/** Up to this many items, insertion is faster than counting. */
const MAX_INSERTED = 24;
const UNITS_PER_ITEM = 12;

export function* sortByName(items: IntList, nameByte: NameByte, meter: Meter): Steps {
  const ranges: Range[] = items.length > 1 ? [{ start: 0, end: items.length, offset: 0 }] : [];
  let counting: CountingSort | undefined;
  for (let range = ranges.pop(); range; range = ranges.pop()) {
    const size = range.end - range.start;
    if (size > MAX_INSERTED) {
      counting ??= new CountingSort(items, nameByte, meter);
      yield* counting.sort(range, ranges);
    } else {
      insertionSort(items, nameByte, range, ranges);
      if (meter.spend(2 * UNITS_PER_ITEM * size)) yield;
    }
  }
}

/** Sorts into the same order in one step, by comparing whole names. It is quadratic, so it is for a few short ones. */
export function sortFewByName(items: IntList, nameByte: NameByte, meter: Meter): void {
  for (let index = 1; index < items.length; index++) {
    const item = items.get(index);
    let place = index;
    for (; place > 0 && isBefore(item, items.get(place - 1), nameByte, meter); place--) {
      items.set(place, items.get(place - 1));
    }
    items.set(place, item);
  }
}

function isBefore(item: number, other: number, nameByte: NameByte, meter: Meter): boolean {
  for (let offset = 0; ; offset++) {
    meter.add(UNITS_PER_ITEM);
    const byte = nameByte(item, offset);
    const otherByte = nameByte(other, offset);
    if (byte !== otherByte || byte === END) return byte < otherByte;
  }
}

/** Notes a run of items that have the same byte, unless there is nothing left to order it by. */
function addRun(ranges: Range[], start: number, end: number, offset: number, byte: number): void {
  if (end - start > 1 && byte !== END) ranges.push({ start, end, offset: offset + 1 });
}

/** The bytes of the range that `insertionSort` is working on. It never yields, so all sorts can share this. */
const insertedBytes = /* @__PURE__ */ new Int16Array(MAX_INSERTED);

function insertionSort(
  items: IntList,
  nameByte: NameByte,
  { start, end, offset }: Range,
  ranges: Range[],
): void {
  const size = end - start;
  for (let index = 0; index < size; index++) {
    const item = items.get(start + index);
    const byte = nameByte(item, offset);
    let place = index;
    for (; place > 0 && (insertedBytes[place - 1] as number) > byte; place--) {
      insertedBytes[place] = insertedBytes[place - 1] as number;
      items.set(start + place, items.get(start + place - 1));
    }
    insertedBytes[place] = byte;
    items.set(start + place, item);
  }
  for (let first = 0, index = 1; index <= size; index++) {
    if (index < size && insertedBytes[index] === insertedBytes[first]) continue;
    addRun(ranges, start + first, start + index, offset, insertedBytes[first] as number);
    first = index;
  }
}

class CountingSort {
  readonly #items: IntList;
  readonly #nameByte: NameByte;
  readonly #meter: Meter;
  /** A bucket for `END`, and one for each byte. Each holds a count at first, and then its next free place. */
  readonly #buckets = new Int32Array(257);
  readonly #unsorted: Int32Array;

  constructor(items: IntList, nameByte: NameByte, meter: Meter) {
    this.#items = items;
    this.#nameByte = nameByte;
    this.#meter = meter;
    this.#unsorted = new Int32Array(items.length);
  }

  *sort({ start, end, offset }: Range, ranges: Range[]): Steps {
    const items = this.#items;
    const unsorted = this.#unsorted;
    const buckets = this.#buckets.fill(0);
    for (let index = start; index < end; index++) {
      unsorted[index] = items.get(index);
      (buckets[this.#nameByte(items.get(index), offset) - END] as number)++;
      if (this.#meter.spend(UNITS_PER_ITEM)) yield;
    }
    for (let bucket = 0, place = start; bucket < buckets.length; bucket++) {
      const count = buckets[bucket] as number;
      addRun(ranges, place, place + count, offset, bucket + END);
      if (count === end - start) return;
      buckets[bucket] = place;
      place += count;
    }
    for (let index = start; index < end; index++) {
      const item = unsorted[index] as number;
      items.set((buckets[this.#nameByte(item, offset) - END] as number)++, item);
      if (this.#meter.spend(UNITS_PER_ITEM)) yield;
    }
  }
}
