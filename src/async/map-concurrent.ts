import { ignore } from "../support/errors.ts";
import { checkNames, invalid, requiredFunction, wholeNumber } from "../support/options.ts";
import { onAbort } from "./abort.ts";
import { abortable } from "./abortable.ts";
import { deriveSignal } from "./derive-signal.ts";
import { type ItemContext, type Items, visitEach } from "./items.ts";

export interface MapOptions {
  /** How many items are worked on at once. */
  concurrency: number;
  /** Aborts the items under way, and takes no more. */
  signal?: AbortSignal | undefined;
}

/**
 * Maps items a few at a time, taking each only when a worker is free, and returns the results in input order.
 * The first failure aborts the rest.
 *
 * @example
 * ```ts
 * import { mapConcurrent } from "edgeward/async";
 *
 * const lengths = await mapConcurrent(["tea", "milk", "sugar"], async (word) => word.length, { concurrency: 2 });
 * console.log(lengths); // [3, 4, 5]
 * ```
 */
export async function mapConcurrent<Item, Result>(
  items: Items<Item>,
  mapper: (item: Item, context: ItemContext) => Result | PromiseLike<Result>,
  options: MapOptions,
): Promise<Result[]> {
  requiredFunction("mapper", mapper);
  checkNames("mapConcurrent's options", options, ["concurrency", "signal"]);
  const concurrency = wholeNumber("concurrency", options.concurrency);
  const { signal, abort, dispose } = deriveSignal(options.signal);
  const results: Result[] = [];
  // Each item has a signal of its own, since Node warns of a leak when more than ten listen to one.
  const running = new Set<AbortController>();
  let wake = ignore;

  async function work(item: Item): Promise<void> {
    const controller = new AbortController();
    const index = results.length++;
    running.add(controller);
    try {
      results[index] = await mapper(item, { signal: controller.signal, attempt: 1, index });
    } catch (error) {
      abort(error);
    }
    running.delete(controller);
    wake();
  }

  async function untilFewerThan(count: number): Promise<void> {
    while (running.size >= count && !signal.aborted) await new Promise<void>((resolve) => (wake = resolve));
    signal.throwIfAborted();
  }

  function start(item: Item): Promise<void> {
    signal.throwIfAborted();
    if (item instanceof Promise)
      invalid("each item", "an input for the mapper, not work that has started", item);
    void work(item);
    return untilFewerThan(concurrency);
  }

  onAbort(signal, (reason) => {
    for (const controller of running) controller.abort(reason);
    wake();
  });
  try {
    await abortable(() => visitEach(items, start), signal);
    await untilFewerThan(1);
    return results;
  } catch (error) {
    abort(error);
    throw error;
  } finally {
    dispose();
  }
}
