import { type Duration, toMs } from "../support/duration.ts";
import { checkNames, requiredFunction, wholeNumber } from "../support/options.ts";
import { nextTurn } from "../support/runtime.ts";
import { abortable } from "./abortable.ts";
import { deriveSignal } from "./derive-signal.ts";
import { type ItemContext, type Items, visitEach } from "./items.ts";

export interface ChunkOptions {
  /** A chunk ends after this many items. On Workers, whose clock stands still, only this counts. Default 1,000. */
  chunkSize?: number | undefined;
  /** A chunk also ends after this long. Default 8 ms. */
  chunkTime?: Duration | undefined;
  /** Stops before the next item. */
  signal?: AbortSignal | undefined;
  /** Returns the time in milliseconds. Default `performance.now`. */
  now?: (() => number) | undefined;
}

/**
 * Visits items in order, and between chunks lets timers, I/O and rendering run. Awaiting a promise would
 * not: microtasks all run before any of those.
 *
 * @example
 * ```ts
 * import { forEachChunked } from "edgeward/async";
 *
 * let total = 0;
 * await forEachChunked([1, 2, 3, 4], (item) => (total += item), { chunkSize: 2 });
 * console.log(total); // 10
 * ```
 */
export async function forEachChunked<Item>(
  items: Items<Item>,
  callback: (item: Item, context: ItemContext) => unknown,
  options: ChunkOptions = {},
): Promise<void> {
  requiredFunction("callback", callback);
  checkNames("forEachChunked's options", options, ["chunkSize", "chunkTime", "signal", "now"]);
  const chunkSize = wholeNumber("chunkSize", options.chunkSize ?? 1000);
  const chunkMs = toMs("chunkTime", options.chunkTime ?? 8);
  const now = requiredFunction("now", options.now ?? (() => performance.now()));
  let index = 0;
  let chunk = { endsAtIndex: chunkSize, endsAt: now() + chunkMs };
  const { signal, dispose } = deriveSignal(options.signal);

  async function pause(): Promise<void> {
    await new Promise<void>(nextTurn);
    chunk = { endsAtIndex: index + chunkSize, endsAt: now() + chunkMs };
  }

  const pauseIfDue = (): Promise<void> | undefined =>
    index >= chunk.endsAtIndex || now() >= chunk.endsAt ? pause() : undefined;

  function visit(item: Item): Promise<void> | undefined {
    signal.throwIfAborted();
    const result = callback(item, { signal, attempt: 1, index: index++ }) as PromiseLike<void> | undefined;
    return typeof result?.then === "function" ? Promise.resolve(result).then(pauseIfDue) : pauseIfDue();
  }

  return abortable(() => visitEach(items, visit), signal).finally(dispose);
}
