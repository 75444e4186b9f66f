// Importing the passage's types brings in the declaration of `c.var.guard`.

export type { GuardEvent } from "../../guard/events.ts";
export type { GuardOptions } from "../../guard/options.ts";
export type { GuardState } from "../../guard/visit.ts";
export type { Refusal } from "../../http/problem.ts";
export { guard, idempotency, type RateLimitOptions, rateLimit } from "./guard.ts";
export { type AcceptedOptions, accepted, type JobRoutesOptions, jobRoutes } from "./jobs.ts";
export type {} from "./passage.ts";
export { type RetryAfterOptions, retryAfter } from "./retry-after.ts";
export { type TimeoutOptions, timeout } from "./timeout.ts";
