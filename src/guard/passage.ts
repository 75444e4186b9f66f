import { createReporter } from "../core/reporter.ts";
import { type HeaderList, inherit, isEventStream, retryAfterField, withFields } from "../http/headers.ts";
import { problemResponse, type Refusal } from "../http/problem.ts";
import type { CallScope } from "../stores/call-scope.ts";
import { ignore } from "../support/errors.ts";
import { flag, optionalFunction } from "../support/options.ts";
import { abortsAfterResponse } from "../support/runtime.ts";
import type { EventBody, GuardEvent } from "./events.ts";
import type { Answer, Stop, Visit } from "./visit.ts";

/** The options that every middleware takes. */
export interface CommonOptions<Context> {
  /** Gets each decision and failure. What it throws harms nothing. Without it, trouble goes to `console.warn`. */
  onEvent?: ((event: GuardEvent, context: Context) => unknown) | undefined;
  /** Gives your own response for a refusal, or nothing to keep ours. Retry-After and RateLimit are added to it. */
  onRefused?: ((refusal: Refusal, context: Context) => Answer | Promise<Answer>) | undefined;
  /** Adds `Stripe-Should-Retry` and `X-Should-Retry`, for SDKs that read those. Default false. */
  shouldRetryHeaders?: boolean | undefined;
}

export interface CommonSettings<Context> extends Pick<CommonOptions<Context>, "onRefused"> {
  report(event: GuardEvent, context: Context): void;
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

/** How long aborted work is given to wind up, before the runtime is no longer asked to wait for it. */
const WIND_UP_MS = 5000;

/** One request passing through one middleware. Each framework fills in how to run what lies inside. */
export abstract class Passage<Context> implements CallScope {
  readonly visit: Visit;
  readonly context: Context;
  readonly depth: number;
  readonly budget: CallScope["budget"];
  /** The headers that outer middleware had set on the way in. */
  inherited: HeaderList = [];
  refusalStatus = 504;
  post: CallScope["post"];
  readonly #settings: CommonSettings<Context>;
  readonly #startedAt = performance.now();

  constructor(settings: CommonSettings<Context>, visit: Visit, context: Context) {
    this.#settings = settings;
    this.visit = visit;
    this.context = context;
    this.depth = visit.depth++;
    this.budget = visit.budget;
  }

  /** Runs everything that is mounted inside. */
  abstract runHandler(): Promise<Answer>;
  /** The error that the framework caught and made a response of, if there was one. */
  abstract caughtError(): unknown;
  /** Called at the deadline: from here the 504 and the work inside go separate ways. */
  abstract detach(): void;
  abstract waitUntil(work: Promise<unknown>): void;

  emit(event: EventBody): void {
    this.#settings.report(
      Object.assign(event, { elapsedMs: performance.now() - this.#startedAt }),
      this.context,
    );
  }

  /** Keeps the runtime waiting for `work` after a response or a disconnect, but not for work that never ends. */
  keepAlive(work: Promise<unknown>): void {
    this.waitUntil(
      new Promise<void>((resolve) => {
        let timer: ReturnType<typeof setTimeout> | undefined;
        let hasEnded = false;
        const end = (): void => {
          hasEnded = true;
          clearTimeout(timer);
          resolve();
        };
        work.then(end, end);
        this.visit.whenAborted(() => {
          if (!hasEnded) timer = setTimeout(end, WIND_UP_MS);
        });
      }),
    );
  }

  async refuse(refusal: Refusal): Promise<Response> {
    const { code, status, retryAfterMs } = refusal;
    this.emit({ type: "refused", code, status, retryAfterMs, decisions: this.visit.rateLimit });
    let own: Answer;
    try {
      own = await this.#settings.onRefused?.({ ...refusal }, this.context);
    } catch {
      this.warnOfCallback("onRefused");
    }
    const needsField = retryAfterMs !== undefined && !own?.headers.has("retry-after");
    const fields = needsField ? [retryAfterField(retryAfterMs)] : [];
    // Whether a request without a key is safe to send again after a timeout is for its client to say.
    const shouldRetry = retryAfterMs !== undefined || (code === "timeout" ? undefined : false);
    this.refusalStatus = own?.status ?? status;
    // A copy, since a response with no body may be one that `onRefused` gives out every time.
    const response = own && !own.body ? new Response(null, own) : own;
    return this.answer(response || problemResponse(refusal), fields, shouldRetry);
  }

  /** Finishes a response that did not come from the handler. */
  answer(response: Response, fields: HeaderList, shouldRetry: boolean | undefined): Response {
    if (this.#settings.shouldRetryHeaders && shouldRetry !== undefined) {
      fields.push(["Stripe-Should-Retry", `${shouldRetry}`], ["X-Should-Retry", `${shouldRetry}`]);
    }
    return withFields(inherit(response, this.inherited), fields, this.visit.hasOrigin);
  }

  /** Whether `response` is the refusal that `stop` gave. A handler that called a guard may answer as it likes. */
  relays(stop: Stop | undefined, response: Answer): boolean {
    return !!stop && stop.refusalStatus === (response?.status ?? 504);
  }

  warnOfCallback(name: string): void {
    this.emit({
      type: "warning",
      code: "callback-failed",
      message: `edgeward: ${name} threw, and was ignored`,
    });
  }

  /** Sees the middleware's work out, however it ends. */
  async seeOut(work: Promise<Answer>): Promise<Answer> {
    let response: Answer;
    try {
      response = await work;
      return response;
    } finally {
      this.leave(response);
    }
  }

  protected leave(response: Answer): void {
    if (this.depth > 0) return;
    this.visit.responded(
      () =>
        !!response &&
        (!abortsAfterResponse() || isEventStream(response) || response.headers.has("transfer-encoding")),
    );
  }
}

/** Frees a response that nobody will read. */
export function discard(response: Answer): void {
  response?.body?.cancel().catch(ignore);
}
