import { createReporter } from "../core/reporter.ts";
import type { Refusal } from "../http/problem.ts";
import { flag, optionalFunction } from "../support/options.ts";
import type { GuardEvent } from "./events.ts";

/** The options that every middleware takes. */
export interface CommonOptions<Context> {
  /** Gets each decision and failure. What it throws harms nothing. Without it, trouble goes to `console.warn`. */
  onEvent?: ((event: GuardEvent, context: Context) => unknown) | undefined;
  /** Returns your own response for a refusal, or nothing to keep ours. Retry-After and RateLimit are added to it. */
  onRefused?:
    | ((refusal: Refusal, context: Context) => Response | undefined | Promise<Response | undefined>)
    | undefined;
  /** Adds `Stripe-Should-Retry` and `X-Should-Retry`, for SDKs that read those. Default false. */
  shouldRetryHeaders?: boolean | undefined;
}

export interface CommonSettings<Context> {
  report(event: GuardEvent, context: Context): void;
  onRefused?(refusal: Refusal, context: Context): Response | undefined | Promise<Response | undefined>;
  shouldRetryHeaders: boolean;
}

export const COMMON_OPTIONS = ["onEvent", "onRefused", "shouldRetryHeaders"];

export function toCommonSettings<Context>(options: CommonOptions<Context>): CommonSettings<Context> {
  return {
    report: createReporter(optionalFunction("onEvent", options.onEvent)),
    onRefused: optionalFunction("onRefused", options.onRefused),
    shouldRetryHeaders: flag("shouldRetryHeaders", options.shouldRetryHeaders),
  };
}
