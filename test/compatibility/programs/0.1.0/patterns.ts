/** Fakes of the types in `edgeward/async` and `edgeward/client`. */
import type {
  Backoff,
  ItemContext,
  Pool,
  RetryEvent,
  SerialQueue,
  SingleFlight,
  TaskContext,
} from "edgeward/async";
import { createFetch, type Fetch, type FetchRetryEvent, type RetryBudget, RetryError } from "edgeward/client";

const context: TaskContext = { signal: new AbortController().signal, attempt: 1 };

export const itemContext: ItemContext = { ...context, index: 0 };
export const retryEvent: RetryEvent = { ...context, error: new RetryError("attempts", 3, null), delayMs: 0 };
export const fetchRetryEvent: FetchRetryEvent = {
  ...context,
  request: new Request("http://localhost/"),
  delayMs: 0,
};

export const pool: Pool = { run: async (task) => task(context), running: 0, waiting: 0 };
export const serialQueue: SerialQueue = { run: async (task) => task(context), running: 0, waiting: 0 };
export const flight: SingleFlight = async (_key: string | number, task) => task(context);
export const linear: Backoff = (attempt, previousMs = 0) => attempt + previousMs;
export const budget: RetryBudget = { deposit() {}, withdraw: () => true };

export const fakeFetch: Fetch = async (_input, _init) => new Response();
export const realFetch: typeof fetch = createFetch({
  budget,
  concurrency: pool,
  backoff: linear,
  fetch: fakeFetch,
});
