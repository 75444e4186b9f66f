import type { Timeout } from "../core/deadline.ts";
import { type Trust, type TrustProxy, toTrust } from "../http/address.ts";
import { type Dialect, toDialects } from "../http/rate-limit-fields.ts";
import { type Idempotency, type IdempotencyOptions, toIdempotency } from "../idempotency/options.ts";
import { type Limit, toLimits } from "../limits/limit.ts";
import type { RateLimitOption } from "../limits/policy.ts";
import { FAILURE_POLICIES, type FailurePolicy } from "../stores/resilience/fallback.ts";
import { checkStore, type Store } from "../stores/store.ts";
import { checkNames, oneOf, optionalFunction } from "../support/options.ts";
import type { Choosers } from "./chosen-settings.ts";
import {
  COMMON_OPTIONS,
  type CommonOptions,
  type CommonSettings,
  toCommonSettings,
} from "./common-options.ts";
import type { Frame } from "./frame.ts";
import { type Chooser, type TimeoutOption, toTimeout } from "./timeout-options.ts";

export type UserId = string | number | null | undefined;

/** The options of every middleware that uses a store. */
export interface StoreOptions<Context> extends CommonOptions<Context> {
  /** A store, or a function that is called once per isolate to make one, for Workers bindings. */
  store?: Store | ((context: Context) => Store) | undefined;
  /** Returns the caller's id, unique across tenants. Null, undefined or `""` means no user. */
  user?: ((context: Context) => UserId | Promise<UserId>) | undefined;
  /** What limits do when the store fails. Default `"local"`. A request with a key always gets a 503. */
  onStoreError?: FailurePolicy | undefined;
  /** The RateLimit fields to send. Default `"draft-8"`. */
  headers?: Dialect | readonly Dialect[] | false | undefined;
  /** Whose X-Forwarded-For to believe. Default nobody's. */
  trustProxy?: TrustProxy | undefined;
}

export interface GuardOptions<Context> extends StoreOptions<Context> {
  /** A function chooses it for each request. The deadline starts once that has answered. */
  timeout?: TimeoutOption | Chooser<Context, TimeoutOption> | false | undefined;
  rateLimit?: RateLimitOption<Context> | false | undefined;
  /** A function chooses it for each request, and must choose the same for a retry. */
  idempotency?:
    | IdempotencyOptions<Context>
    | Chooser<Context, IdempotencyOptions<Context> | true>
    | boolean
    | undefined;
}

/** The options, checked and with their defaults. */
export interface GuardSettings<Context> extends CommonSettings<Context>, Pick<StoreOptions<Context>, "user"> {
  store(context: Context): Store;
  timeout: Timeout | undefined;
  limits: readonly Limit<Context>[] | ((context: Context) => Promise<readonly Limit<Context>[]>);
  idempotency: Idempotency<Context> | undefined;
  /** Set if `timeout` or `idempotency` is a function. Each request then fills in a copy of these settings. */
  choosers: Choosers<Context> | undefined;
  onStoreError: FailurePolicy;
  dialects: readonly Dialect[];
  trust: Trust;
  trustsRanges: boolean;
}

export type GuardFrame<Context> = Frame<Context, GuardSettings<Context>>;

export const STORE_OPTIONS = ["store", "user", "onStoreError", "headers", "trustProxy", ...COMMON_OPTIONS];

export function toGuardSettings<Context>(options: GuardOptions<Context>): GuardSettings<Context> {
  checkNames("the guard's options", options, [...STORE_OPTIONS, "timeout", "rateLimit", "idempotency"]);
  const { store: source, timeout = false, rateLimit = false, idempotency = false } = options;
  const fixedLimits = rateLimit === false || typeof rateLimit === "function" ? [] : toLimits(rateLimit);
  const needsStore = source !== undefined || idempotency || fixedLimits.some((limit) => !limit.counters);
  const choosers: Choosers<Context> = {
    timeout: typeof timeout === "function" ? timeout : undefined,
    idempotency: typeof idempotency === "function" ? idempotency : undefined,
  };
  const settings: GuardSettings<Context> = {
    ...toCommonSettings(options),
    store: (context) => {
      store ??= checkStore(typeof source === "function" ? source(context) : source);
      return store;
    },
    user: optionalFunction("user", options.user),
    timeout: timeout === false || typeof timeout === "function" ? undefined : toTimeout(timeout),
    limits:
      typeof rateLimit === "function"
        ? async (context) => toLimits((await rateLimit(context)) || [])
        : fixedLimits,
    idempotency:
      idempotency === false || typeof idempotency === "function"
        ? undefined
        : toIdempotency(idempotency === true ? {} : idempotency),
    choosers: choosers.timeout || choosers.idempotency ? choosers : undefined,
    onStoreError: oneOf("onStoreError", options.onStoreError, FAILURE_POLICIES),
    dialects: toDialects(options.headers),
    trust: toTrust(options.trustProxy),
    trustsRanges: Array.isArray(options.trustProxy) && options.trustProxy.length > 0,
  };
  let store = needsStore && typeof source !== "function" ? checkStore(source) : undefined;
  return settings;
}
