import { Deadline } from "../core/deadline.ts";
import { type Inquiry, isAbandoned, recover } from "../core/recovery.ts";
import { type Admission, reserve } from "../core/reserve.ts";
import { type StandaloneOptions, standaloneScopes } from "../core/standalone.ts";
import type { Refusal } from "../http/problem.ts";
import type { Check } from "../limits/algorithms/algorithm.ts";
import type { CallScope } from "../stores/call-scope.ts";
import { ONCE } from "../stores/keys.ts";
import { checkStore, type Store } from "../stores/store.ts";
import { encodeUtf8 } from "../support/bytes.ts";
import { type Duration, toMs } from "../support/duration.ts";
import { EdgewardError } from "../support/errors.ts";
import { checkNames, isObject, oneOf, requiredFunction } from "../support/options.ts";
import { type IdempotencyState, idempotencyState, type Keyed, toClaim } from "./claim.ts";
import { fingerprintValue, NO_FINGERPRINT } from "./fingerprint.ts";
import { checkKey } from "./key.ts";
import { writeLabel } from "./label.ts";
import { CLAIM_OPTIONS, type ClaimOptions, DEFAULT_MAX_RUN_MS, toClaimTerms } from "./options.ts";
import { type AbandonedClaim, askerOf, type RecoveryAnswer, type RecoveryReader } from "./recovery-hook.ts";
import { claimRefusal, UNREADABLE, unavailable } from "./refusals.ts";
import { storeUnavailable } from "./stored-response.ts";

export interface RunOnceOptions extends ClaimOptions, StandaloneOptions {
  store: Store;
  /** 1 to 255 characters, such as a message's id. */
  key: string | number;
  /** JSON data that must be the same whenever the key is. */
  input?: unknown;
  /** Whether an error is the key's result (`"store"`, the default) or frees it for another try. */
  onError?: "store" | "release" | undefined;
  /**
   * What a retry does once the owner has died. `"refuse"`, the default, throws that the outcome is unknown. `"rerun"`
   * runs the work again, and is for work whose every effect uses `downstreamKey`. A function asks your provider.
   */
  onAbandoned?:
    | "refuse"
    | "rerun"
    | ((claim: AbandonedClaim) => RecoveryAnswer<{ value: unknown }>)
    | undefined;
  /** How long the work runs before its signal aborts. Default no limit, and 60 s for `onAbandoned`. */
  maxRun?: Duration | undefined;
}

export interface RunOnceContext extends IdempotencyState {
  signal: AbortSignal;
}

export interface RunOnceResult<Value> {
  /**
   * What the work returned or, on a replay, what JSON kept of it, whatever this type says: a `Date` comes back as
   * a string, and a `Map` as `{}`. Return plain JSON data, and the two are the same.
   */
  value: Value;
  replayed: boolean;
}

type StoredResult = { done: true; value?: unknown } | { failed: string } | { unavailable: object };

const MAX_VALUE_BYTES = 2 ** 20;
const MAX_MESSAGE_LENGTH = 1000;

export function refusalError({ code, detail, retryAfterMs }: Refusal): EdgewardError {
  return Object.assign(new EdgewardError(code, `edgeward: ${detail}`), retryAfterMs && { retryAfterMs });
}

/** Returns `undefined` for a value that JSON cannot hold, or that is over 1 MiB. */
export function storeValue(value: unknown): string | undefined {
  try {
    const payload = JSON.stringify({ done: true, value });
    return encodeUtf8(payload).length <= MAX_VALUE_BYTES ? payload : undefined;
  } catch {
    return undefined;
  }
}

export function restoreValue(payload: string): unknown {
  let stored: StoredResult;
  try {
    stored = Object(JSON.parse(payload));
  } catch {
    throw refusalError(UNREADABLE);
  }
  if ("done" in stored) return stored.value;
  if ("failed" in stored)
    throw Object.assign(new EdgewardError("handler-failed", stored.failed), { replayed: true });
  throw refusalError("unavailable" in stored ? unavailable() : UNREADABLE);
}

const VALUE_READER: RecoveryReader = {
  expected: "a { value } of JSON data within 1 MiB",
  toPayload: (answer) => (isObject(answer) && "value" in answer ? storeValue(answer.value) : undefined),
};

async function recoverWork(
  hook: (claim: AbandonedClaim) => unknown,
  keyed: Keyed,
  order: Inquiry<Check>["order"],
  maxRunMs: number,
  scope: CallScope,
): Promise<Admission<Check>> {
  const deadline = new Deadline();
  const stopTiming = deadline.protect(maxRunMs < Infinity ? maxRunMs : DEFAULT_MAX_RUN_MS);
  const ask = askerOf({ hook, reader: VALUE_READER, prefix: order.store.prefix, keyed, deadline }, scope);
  return recover({ order, deadline, ask }, scope).finally(stopTiming);
}

/**
 * Runs `work` for the first caller with this key, and gives later callers its result. Any other outcome is an
 * error with the `code` that the guard would answer with.
 *
 * ```ts
 * const { value, replayed } = await runOnce({ store, key: message.id }, () => sendInvoice(message));
 * ```
 */
export async function runOnce<Value>(
  options: RunOnceOptions,
  work: (context: RunOnceContext) => Value | Promise<Value>,
): Promise<RunOnceResult<Value>> {
  checkNames("runOnce's options", options, [
    ...CLAIM_OPTIONS,
    "store",
    "key",
    "input",
    "onError",
    "onEvent",
    "waitUntil",
  ]);
  requiredFunction("runOnce's work", work);
  const store = checkStore(options.store);
  const terms = toClaimTerms(options);
  const maxRunMs = options.maxRun === undefined ? Infinity : toMs("maxRun", options.maxRun);
  const releasesOnError = oneOf("onError", options.onError, ["store", "release"]) === "release";
  const scope = standaloneScopes(options)();
  const key = checkKey(options.key);
  if (typeof key !== "string") throw refusalError(key);

  const fingerprint = options.input === undefined ? NO_FINGERPRINT : await fingerprintValue(options.input);
  const label = terms.findable ? writeLabel({ owner: ONCE, key }) : undefined;
  const keyed = { owner: ONCE, key, fingerprint, label };
  const order = {
    store,
    checks: [],
    claim: toClaim(store.prefix, keyed, terms),
    onStoreError: "throw",
  } as const;
  let admission: Admission<Check> = await reserve(order, scope);
  const { onAbandoned } = options;
  if (typeof onAbandoned === "function" && isAbandoned(admission))
    admission = await recoverWork(onAbandoned, keyed, order, maxRunMs, scope);
  if (admission.kind === "replay") return { value: restoreValue(admission.payload) as Value, replayed: true };
  if (admission.kind === "refused") throw refusalError(claimRefusal(admission.reason));

  const { reservation } = admission;
  const deadline = new Deadline();
  let payload: string | undefined;
  reservation.start(deadline, maxRunMs);
  try {
    const value = await work({
      ...idempotencyState(store.prefix, keyed, reservation),
      signal: deadline.signal,
    });
    payload = storeValue(value) ?? storeUnavailable();
    return { value, replayed: false };
  } catch (error) {
    // Work that fails after our own abort has no result: its error is only that abort coming back.
    if (deadline.isAborted) throw error;
    if (releasesOnError) reservation.markUnused();
    const message = String(error instanceof Error ? error.message : error);
    payload = JSON.stringify({ failed: message.slice(0, MAX_MESSAGE_LENGTH) });
    throw error;
  } finally {
    await reservation.settle(
      payload === undefined ? undefined : { payload, payloadIfTooLarge: storeUnavailable },
    );
  }
}
