/** The rules for calling a store across a network: a deadline, resends where they are safe, and a breaker. */
import { backoff } from "../async/backoff.ts";
import { Breaker } from "./breaker.ts";
import { RESERVED_CALLS } from "./budget.ts";
import { type CallScope, outOfCalls, StoreError } from "./call-scope.ts";

/**
 * - `once`: a repeat would be charged again, so it is never resent.
 * - `repeatable`: it carries a token, or only reads.
 * - `lease`: repeatable, and it protects work in progress, so it bypasses the breaker.
 * - `save`: the same, and it may use the calls that are reserved for it.
 */
export type CallKind = "once" | "repeatable" | "lease" | "save";

/** `onDoubt` is told when a send may reach the store without its reply being the one that is returned. */
export type Link = <Result>(
  kind: CallKind,
  scope: CallScope,
  send: () => Promise<Result>,
  onDoubt?: () => void,
) => Promise<Result>;

const MAX_SENDS = 3;

export function createLink(timeoutMs: number): Link {
  const breaker = new Breaker();
  const resendDelay = backoff({ base: Math.min(20, timeoutMs / 20), jitter: "equal" });

  return (kind, scope, send, onDoubt) =>
    new Promise((resolve, reject) => {
      const startedAt = performance.now();
      const hasCalls = (): boolean => scope.budget.callsLeft > (kind === "save" ? 0 : RESERVED_CALLS);
      if (!hasCalls()) throw outOfCalls();
      const barred = (kind === "once" || kind === "repeatable") && breaker.bar(startedAt);
      if (barred) throw barred;

      let sends = 0;
      let unanswered = 0;
      let isOver = false;
      let timer: ReturnType<typeof setTimeout> | undefined;
      const canResend = (): boolean => kind !== "once" && sends < MAX_SENDS && hasCalls();
      const after = (delayMs: number, action: () => void): void => {
        clearTimeout(timer);
        timer = setTimeout(action, delayMs);
      };
      const end = (): boolean => {
        clearTimeout(timer);
        const wasOpen = !isOver;
        isOver = true;
        return wasOpen;
      };
      const fail = (error: unknown): void => {
        if (end() && error instanceof StoreError) breaker.failed(error, startedAt, performance.now());
        reject(error);
      };
      const expire = (): void => {
        onDoubt?.();
        fail(new StoreError("timeout", `Redis did not answer within ${timeoutMs} ms`));
      };

      function attempt(): void {
        sends++;
        unanswered++;
        const leftMs = startedAt + timeoutMs - performance.now();
        // A reply that is lost without an error looks like a slow one, so half-way the call is sent again.
        if (sends > 1 || !canResend()) after(leftMs, expire);
        else after(leftMs / 2, resend);
        send().then((result) => {
          if (end()) breaker.succeeded(performance.now());
          resolve(result);
        }, onError);
      }

      function resend(): void {
        if (unanswered > 0) onDoubt?.();
        attempt();
      }

      function onError(error: unknown): void {
        unanswered--;
        if (isOver) return;
        const mayHelp = isTransient(error);
        if (mayHelp && !(error as StoreError).isUndelivered) onDoubt?.();
        const delayMs = resendDelay(sends);
        if (mayHelp && canResend() && performance.now() + delayMs < startedAt + timeoutMs)
          after(delayMs, resend);
        else if (!mayHelp || unanswered === 0) fail(error);
      }

      attempt();
    });
}

/** Whether sending again might help. These are also the failures after which a call may have been applied. */
function isTransient(error: unknown): boolean {
  return (
    error instanceof StoreError && ["timeout", "unreachable", "malformed", "rejected"].includes(error.reason)
  );
}
