/** Waiting for what real processes and sockets do. It needs no test runner, so the benchmarks use it too. */
import { setTimeout as realSleep } from "node:timers/promises";

/** How long a wait goes on before it fails. It is shorter than a test's timeout, so that the error names the wait. */
export const MAX_WAIT_MS = 20_000;

/** Polls on real time, whatever is faked, until `condition` returns something truthy, and resolves to that. */
export async function until(condition) {
  // It adds up its own pauses, because the clocks may be fake.
  for (let waitedMs = 0; waitedMs < MAX_WAIT_MS; ) {
    const value = await condition();
    if (value) return value;
    // A short wait ends promptly, and a long one does not flood the server that it polls.
    const pauseMs = Math.min(20, 2 + Math.floor(waitedMs / 10));
    await realSleep(pauseMs);
    waitedMs += pauseMs;
  }
  throw new Error(`never happened: ${condition}`);
}
