export { RetryError, type StopReason } from "../async/retry-error.ts";
export { EdgewardError } from "../support/errors.ts";
export { createRetryBudget, type RetryBudget, type RetryBudgetOptions } from "./budget.ts";
export { createFetch } from "./create-fetch.ts";
export { idempotencyKeyOf } from "./keys.ts";
export type { Fetch, FetchOptions, FetchRetryEvent } from "./options.ts";
