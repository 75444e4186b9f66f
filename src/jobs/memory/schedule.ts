interface ScheduledItem<Item> {
  item: Item;
  dueAt: number;
  place: number;
}

function isBefore(a: ScheduledItem<unknown>, b: ScheduledItem<unknown>): boolean {
  return (a.dueAt - b.dueAt || a.place - b.place) < 0;
}

/** Items by due time, and then by arrival. A binary heap, so a long backlog costs little more than a short. */
export class Schedule<Item> {
  readonly #heap: ScheduledItem<Item>[] = [];
  #arrivals = 0;

  get size(): number {
    return this.#heap.length;
  }

  get firstDueAt(): number {
    return this.#heap[0]?.dueAt ?? Infinity;
  }

  countDue(now: number): number {
    return this.#heap.reduce((count, { dueAt }) => count + Number(dueAt <= now), 0);
  }

  add(item: Item, dueAt: number): void {
    const entry = { item, dueAt, place: this.#arrivals++ };
    let at = this.size;
    for (; at > 0 && isBefore(entry, this.#at((at - 1) >> 1)); at = (at - 1) >> 1)
      this.#heap[at] = this.#at((at - 1) >> 1);
    this.#heap[at] = entry;
  }

  /** Removes and returns the first item. The schedule must not be empty. */
  takeFirst(): Item {
    const { item } = this.#at(0);
    const last = this.#heap.pop() as ScheduledItem<Item>;
    let at = 0;
    for (let child = 1; child < this.size; child = 2 * at + 1) {
      if (child + 1 < this.size && isBefore(this.#at(child + 1), this.#at(child))) child++;
      if (isBefore(last, this.#at(child))) break;
      this.#heap[at] = this.#at(child);
      at = child;
    }
    if (this.size > 0) this.#heap[at] = last;
    return item;
  }

  #at(index: number): ScheduledItem<Item> {
    return this.#heap[index] as ScheduledItem<Item>;
  }
}
