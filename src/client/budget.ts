import { checkNames, invalid, wholeNumber } from "../support/options.ts";

export interface RetryBudgetOptions {
  /** The retries that each call earns. Default 0.1. */
  ratio?: number | undefined;
  /** The retries that it starts with. Default 10. */
  reserve?: number | undefined;
  /** The most that it saves up, so that a good week does not pay for a storm. Default 100, or `reserve`. */
  max?: number | undefined;
}

export interface RetryBudget {
  /** Credits the budget for one call. */
  deposit(): void;
  /** Pays for one retry. Returns false if the balance is too low. */
  withdraw(): boolean;
}

/**
 * Keeps retries to a share of calls, so that an outage does not multiply load. Clients can share one.
 *
 * @example
 * ```ts
 * import { createFetch, createRetryBudget } from "edgeward/client";
 *
 * const budget = createRetryBudget({ ratio: 0.2, reserve: 5 });
 * export const quick = createFetch({ budget, attemptTimeout: "1s" });
 * export const bulk = createFetch({ budget, timeout: "5m" });
 * ```
 */
export function createRetryBudget(options: RetryBudgetOptions = {}): RetryBudget {
  checkNames("budget", options, ["ratio", "reserve", "max"]);
  const { ratio = 0.1 } = options;
  if (!Number.isFinite(ratio) || ratio < 0) invalid("budget.ratio", "a number from 0", ratio);
  let balance = wholeNumber("budget.reserve", options.reserve ?? 10, 0);
  const max = wholeNumber("budget.max", options.max ?? Math.max(balance, 100), balance);
  return {
    deposit() {
      balance = Math.min(max, balance + ratio);
    },
    withdraw() {
      // Ten tenths add up to a little less than one.
      const canPay = balance > 1 - 1e-9;
      if (canPay) balance--;
      return canPay;
    },
  };
}
