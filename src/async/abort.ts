/**
 * Listening for aborts. Node warns of a leak when a signal has more than ten listeners, and one signal often
 * covers many calls. So all of this package's subscribers to a signal share a single listener.
 */
import { ignore } from "../support/errors.ts";
import { invalid } from "../support/options.ts";

/** The subscribers to one signal. It is that signal's listener for as long as it has any. */
interface SharedListener {
  subscribers: Set<() => void>;
  notifyAll(): void;
}

const sharedListeners = /* @__PURE__ */ new WeakMap<AbortSignal, SharedListener>();

function addSharedListener(signal: AbortSignal): SharedListener {
  const subscribers = new Set<() => void>();
  const notifyAll = (): void => {
    for (const notify of subscribers) {
      try {
        notify();
      } catch (error) {
        // As with listeners of their own, the error is reported and the other subscribers are still told.
        queueMicrotask(() => {
          throw error;
        });
      }
    }
    subscribers.clear();
  };
  const shared = { subscribers, notifyAll };
  sharedListeners.set(signal, shared);
  signal.addEventListener("abort", notifyAll, { once: true });
  return shared;
}

/** Calls `listener` with the reason when `signal` aborts, or now if it has. Returns a function that unsubscribes. */
export function onAbort(
  signal: AbortSignal | null | undefined,
  listener: (reason: unknown) => void,
): () => void {
  if (signal == null) return ignore;
  if (!signal.addEventListener) invalid("signal", "an AbortSignal", signal);
  const notify = (): void => listener(signal.reason);
  if (signal.aborted) {
    notify();
    return ignore;
  }
  const { subscribers, notifyAll } = sharedListeners.get(signal) ?? addSharedListener(signal);
  subscribers.add(notify);
  return () => {
    if (!subscribers.delete(notify) || subscribers.size > 0) return;
    sharedListeners.delete(signal);
    signal.removeEventListener("abort", notifyAll);
  };
}
