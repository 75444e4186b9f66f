/** The rules for calling a store across a network: a deadline, resends where they are safe, and a breaker. */
import { backoff } from "../../async/backoff.ts";
import { startCountdown, transferAllowanceMs } from "../../support/countdown.ts";
import { type CallProgress, type CallScope, outOfCalls, StoreError, type StoreEvent } from "../call-scope.ts";
import { Breaker, type CallTarget } from "./breaker.ts";
import { RESERVED_CALLS } from "./budget.ts";

/**
 * - `once`: a repeat would be charged again, so it is never resent.
 * - `repeatable`: it carries a token, or only reads.
 * - `lease`: repeatable, and it protects work in progress, so it bypasses the breaker.
 * - `save`: the same, and it may use the calls that are reserved for it.
 */
export type CallKind = "once" | "repeatable" | "lease" | "save";

export interface CallOptions {
  /** What the call is about, for the breaker. Without it, a failure is taken to concern every call. */
  target?(): CallTarget;
  /** Called when a send may reach the store without its reply being the one that is returned. */
  onDoubt?(): void;
}

export type Link = <Result>(
  kind: CallKind,
  scope: CallScope,
  send: (scope: CallScope) => Promise<Result>,
  options?: CallOptions,
) => Promise<Result>;

const MAX_SENDS = 3;
const anyTarget = (): CallTarget => ({});

/** Whether sending again might help. These are also the failures after which a call may have been applied. */
function isTransient(error: unknown): error is StoreError {
  return (
    error instanceof StoreError && ["timeout", "unreachable", "malformed", "rejected"].includes(error.reason)
  );
}

/** One call, from its first send to its result. */
class Call<Result> implements CallScope, CallProgress {
  readonly progress = this;
  isOver = false;
  pipeline: object | undefined;
  readonly #link: { timeoutMs: number; breaker: Breaker };
  readonly #kind: CallKind;
  readonly #scope: CallScope;
  readonly #send: (scope: CallScope) => Promise<Result>;
  readonly #options: CallOptions;
  readonly #startedAt = performance.now();
  #resolve!: (result: Result) => void;
  #reject!: (error: unknown) => void;
  #sends = 0;
  #unanswered = 0;
  #stopCountdown: (() => void) | undefined;
  #resendTimer: ReturnType<typeof setTimeout> | undefined;

  constructor(
    link: { timeoutMs: number; breaker: Breaker },
    kind: CallKind,
    scope: CallScope,
    send: (scope: CallScope) => Promise<Result>,
    options: CallOptions,
  ) {
    this.#link = link;
    this.#kind = kind;
    this.#scope = scope;
    this.#send = send;
    this.#options = options;
  }

  get budget(): CallScope["budget"] {
    return this.#scope.budget;
  }

  get post(): CallScope["post"] {
    return this.#scope.post;
  }

  emit(event: StoreEvent): void {
    this.#scope.emit(event);
  }

  waitUntil(work: Promise<unknown>): void {
    this.#scope.waitUntil(work);
  }

  run(): Promise<Result> {
    return new Promise((resolve, reject) => {
      if (!this.#hasBudget()) throw outOfCalls();
      const obeysBreaker = this.#kind === "once" || this.#kind === "repeatable";
      const paused =
        obeysBreaker && this.#link.breaker.check(this.#options.target ?? anyTarget, this.#startedAt);
      if (paused) throw paused;
      this.#resolve = resolve;
      this.#reject = reject;
      this.restartDeadline(0);
      this.#sendOnce();
    });
  }

  restartDeadline(bytes: number): void {
    if (this.isOver) return;
    this.#stopCountdown?.();
    const allowanceMs = transferAllowanceMs(bytes);
    const deadlineMs = this.#link.timeoutMs + allowanceMs;
    const expire = (): void => {
      this.#options.onDoubt?.();
      // A large call may only have met a slow link.
      const details = allowanceMs > this.#link.timeoutMs ? ({ extent: "call" } as const) : undefined;
      this.#fail(new StoreError("timeout", `Redis did not answer within ${deadlineMs} ms`, details));
    };
    // A reply that is lost without an error looks like a slow one, so a small call is sent again half-way.
    const hedge = (): void => {
      this.#stopCountdown = startCountdown(deadlineMs / 2, expire);
      if (this.#sends === 1 && this.#canResend()) this.#resend();
    };
    const isHedged = this.#kind !== "once" && allowanceMs === 0;
    this.#stopCountdown = isHedged
      ? startCountdown(deadlineMs / 2, hedge)
      : startCountdown(deadlineMs, expire);
  }

  #hasBudget(): boolean {
    return this.budget.callsLeft > (this.#kind === "save" ? 0 : RESERVED_CALLS);
  }

  #canResend(): boolean {
    return this.#kind !== "once" && this.#sends < MAX_SENDS && this.#hasBudget();
  }

  #sendOnce(): void {
    this.#sends++;
    this.#unanswered++;
    this.#send(this).then(
      (result) => this.#succeed(result),
      (error) => this.#onSendFailed(error),
    );
  }

  #resend(): void {
    clearTimeout(this.#resendTimer);
    if (this.#unanswered > 0) this.#options.onDoubt?.();
    this.#sendOnce();
  }

  #onSendFailed(error: unknown): void {
    this.#unanswered--;
    if (this.isOver) return;
    const mayHelp = isTransient(error);
    if (mayHelp && !error.isUndelivered) this.#options.onDoubt?.();
    if (mayHelp && this.#canResend()) {
      const delayMs = backoff({ base: Math.min(20, this.#link.timeoutMs / 20), jitter: "equal" })(
        this.#sends,
      );
      clearTimeout(this.#resendTimer);
      this.#resendTimer = setTimeout(() => this.#resend(), delayMs);
    } else if (!mayHelp || this.#unanswered === 0) {
      this.#fail(error);
    }
  }

  #succeed(result: Result): void {
    if (this.isOver) return;
    this.#end();
    this.#link.breaker.recordSuccess(performance.now());
    this.#resolve(result);
  }

  #fail(error: unknown): void {
    this.#end();
    if (error instanceof StoreError) {
      const target = (this.#options.target ?? anyTarget)();
      const failure = { error, target, startedAt: this.#startedAt, pipeline: this.pipeline };
      this.#link.breaker.recordFailure(failure, performance.now());
    }
    this.#reject(error);
  }

  #end(): void {
    this.isOver = true;
    this.#stopCountdown?.();
    clearTimeout(this.#resendTimer);
  }
}

export function createLink(timeoutMs: number): Link {
  const link = { timeoutMs, breaker: new Breaker() };
  return (kind, scope, send, options = {}) => new Call(link, kind, scope, send, options).run();
}
