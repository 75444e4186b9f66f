import { abortable } from "../async/abortable.ts";
import { runAttempt } from "../async/attempt.ts";
import { deriveSignal } from "../async/derive-signal.ts";
import { RetryError } from "../async/retry-error.ts";
import { sleep } from "../async/sleep.ts";
import type { TaskContext } from "../async/task.ts";
import { discard } from "./bodies.ts";
import { deliver } from "./deliver.ts";
import { noteKey } from "./keys.ts";
import { type Fetch, type FetchOptions, type Settings, toSettings } from "./options.ts";
import { type Prepared, prepare } from "./prepare.ts";
import { redirectableBody, repeatableBody } from "./request-body.ts";
import { requestedWaitMs } from "./requested-wait.ts";
import { judge, type Verdict } from "./verdict.ts";

/** Waiting for a key's first run is free, so it has bounds of its own. Past the count it uses up attempts. */
const MIN_POLL_MS = 100;
const MAX_POLLS = 600;

interface Answer {
  verdict: Verdict;
  response?: Response;
  error?: unknown;
  hintMs?: number | undefined;
}

/** Sends a request until it has a final answer, or may not be sent again. */
async function exchange(
  { send, pool, budget, onRetry, now, begin, attemptTimeoutMs }: Settings,
  { request, key, isSafe }: Prepared,
  init: RequestInit,
  signal: AbortSignal,
): Promise<Response> {
  const nextDelay = begin();
  const chooseBody = isSafe ? repeatableBody : redirectableBody;
  const body = await abortable(() => chooseBody(request, init.body), signal);
  const canRepeat = isSafe && body !== undefined;

  async function ask({ signal }: TaskContext): Promise<Answer> {
    const terms = { ...init, headers: request.headers, body, signal } as RequestInit;
    // Whole in itself, for a `fetch` that looks only at its first argument.
    const response = await send(new Request(request, terms), terms);
    const hintMs = requestedWaitMs(response.headers, now());
    try {
      const verdict = await abortable(() => (canRepeat ? judge(response, !!key, hintMs) : "final"), signal);
      return { verdict, response, hintMs };
    } catch (error) {
      discard(response);
      throw error;
    }
  }

  budget?.deposit();
  for (let attempt = 1, polls = 0; ; attempt++) {
    // The attempt's time starts once it has a place in the pool.
    const run = () => runAttempt(ask, { signal, attempt }, attemptTimeoutMs);
    const outcome = await (pool ? pool.run(run, { signal }) : run());
    const answer: Answer = "value" in outcome ? outcome.value : { verdict: "transient", ...outcome };
    const { verdict, response, error, hintMs = 0 } = answer;
    if (verdict === "final") return response as Response;

    const isFree = verdict === "running" && ++polls <= MAX_POLLS;
    let next = canRepeat ? nextDelay(isFree ? Math.max(hintMs, MIN_POLL_MS) : hintMs, isFree) : "unsafe";
    if (typeof next === "number" && !isFree && budget?.withdraw() === false) next = "budget";
    if (typeof next === "string") {
      if (response) return response;
      throw new RetryError(next, attempt, error);
    }
    const event = { signal, attempt, request, response, error, delayMs: next };
    await abortable(() => onRetry?.(event), signal).finally(() => discard(response));
    await sleep(next, { signal });
  }
}

/**
 * Gives a `fetch` that retries what is safe to retry, within a time limit and a budget. As with `fetch`, any
 * status resolves: when it gives up on a response, that response is the result.
 */
export function createFetch(options: FetchOptions = {}): Fetch {
  const settings = toSettings(options);

  return async function retryingFetch(input, given) {
    // Proxies pass a Request as `init`, and spreading one gives nothing.
    if (given instanceof Request) return retryingFetch(new Request(input, given), {});
    // Any `init` resets these two, and each attempt has one.
    const { referrer, referrerPolicy } = input as Request;
    const init = { referrer, referrerPolicy, ...given };
    const prepared = prepare(input, init, settings.makeKey);
    const parent = init.signal === undefined ? (input as Request).signal : init.signal;
    // On Node a Request's signal stops following the caller's once the Request is collected, so the call holds it.
    const call = { ...deriveSignal(parent, settings.timeoutMs), input };
    try {
      return noteKey(deliver(await exchange(settings, prepared, init, call.signal), call), prepared.key);
    } catch (error) {
      call.dispose();
      throw noteKey(error, prepared.key);
    }
  };
}
