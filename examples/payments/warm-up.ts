import { createLimiter, type Store } from "edgeward";

/**
 * Makes the process's first store call, which loads the HTTP client, connects, and sends the script. On a busy
 * machine that can take longer than a request may wait. It charges nothing, and a failure does not stop the start.
 */
export async function warmUp(store: Store): Promise<void> {
  const limiter = createLimiter({ store, policy: { name: "warm-up", limit: 1, window: "1s" } });
  await limiter.peek("warm-up").catch((error: Error) => console.warn(`Redis is not ready: ${error.message}`));
}
