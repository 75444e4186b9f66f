/**
 * A timer for waiting on the network, which does not count the time for which this process was stalled.
 *
 * After a stall, timers fire before the replies that arrived meanwhile are read, so a plain timer would blame
 * the store for our own delay. This one runs in steps, and repeats a step that ended late. However busy the
 * process is, the event loop therefore reads its sockets at least `STEPS` times before the time is up.
 */
const STEPS = 5;
/** A step that ends this much later than it should has met a stall. */
const STALL_MS = 50;
/** A process that is always stalling must still notice a dead store. */
const MAX_REPEATED_STEPS = 15;

/** Calls `onEnd` after `durationMs`, unless the returned function is called first. */
export function startCountdown(durationMs: number, onEnd: () => void): () => void {
  const stepMs = Math.ceil(durationMs / STEPS);
  let leftMs = durationMs;
  let repeatsLeft = MAX_REPEATED_STEPS;
  let timer: ReturnType<typeof setTimeout>;

  function startStep(): void {
    const delayMs = Math.min(stepMs, leftMs);
    const dueAt = performance.now() + delayMs;
    timer = setTimeout(() => {
      if (performance.now() - dueAt > STALL_MS && repeatsLeft > 0) repeatsLeft--;
      else leftMs -= delayMs;
      if (leftMs > 0) startStep();
      else onEnd();
    }, delayMs);
  }

  startStep();
  return () => clearTimeout(timer);
}

/** Any link carries this much within a call's usual deadline. */
const SMALL_BYTES = 64 * 1024;
/** The slowest transfer that is not taken for a failure: 128 KiB a second. */
const MIN_BYTES_PER_MS = 131;

/** The time that a call is given, on top of its deadline, to send and receive this many bytes. */
export function transferAllowanceMs(bytes: number): number {
  return Math.max(0, Math.ceil((bytes - SMALL_BYTES) / MIN_BYTES_PER_MS));
}
