import { invalid } from "../support/options.ts";
import type { TaskContext } from "./task.ts";

export type Items<Item> = Iterable<Item> | AsyncIterable<Item>;

export interface ItemContext extends TaskContext {
  /** The item's position in the input, from 0. */
  index: number;
}

/** Takes the next item only once `visit` is done with the last, and closes the source if it throws. */
export async function visitEach<Item>(
  items: Items<Item>,
  visit: (item: Item) => Promise<void> | undefined,
): Promise<void> {
  if (Symbol.asyncIterator in Object(items)) {
    for await (const item of items) await visit(item);
    return;
  }
  if (!(Symbol.iterator in Object(items))) invalid("items", "an iterable or an async iterable", items);
  // `for await` would unwrap promises among the items, and hide that mistake.
  for (const item of items as Iterable<Item>) {
    const pending = visit(item);
    if (pending) await pending;
  }
}
