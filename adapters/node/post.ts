/**
 * Calls to Redis without the `Request`, the `Response` and the web streams that are most of what `fetch` costs.
 * They go to the dispatcher beneath it, so its connections, proxy settings and diagnostics channels still apply.
 */
import { type Post, postByFetch } from "../../src/store/post.ts";

/** The first version of undici's dispatcher interface, which its later releases also keep under this name. */
const DISPATCHER = Symbol.for("undici.globalDispatcher.1");

interface Dispatcher {
  dispatch(request: object, handler: object): unknown;
}

let lastFetch: unknown;
let isNodesFetch = false;

/** Gives nothing once `fetch` has been replaced, since a mock or a tracer expects to see every call. */
function findDispatcher(): Dispatcher | undefined {
  if (fetch !== lastFetch) {
    lastFetch = fetch;
    isNodesFetch = Function.prototype.toString.call(fetch).includes("internal/deps/undici");
  }
  return isNodesFetch ? (globalThis as { [DISPATCHER]?: Dispatcher })[DISPATCHER] : undefined;
}

export const post: Post = (endpoint, body) => {
  const dispatcher = findDispatcher();
  if (!dispatcher) return postByFetch(endpoint, body);

  return new Promise((resolve, reject) => {
    const { origin, pathname, search } = new URL(endpoint.url);
    // It is `fetch` that inflates a response, and a request that names no encoding accepts any.
    const headers = { ...endpoint.headers, "accept-encoding": "identity" };
    const chunks: Buffer[] = [];
    let status = 0;
    let hangUp: (() => void) | undefined;
    let isLate = false;
    const timer = setTimeout(() => {
      isLate = true;
      reject(new DOMException("The call took too long", "AbortError"));
      hangUp?.();
    }, endpoint.timeoutMs);

    dispatcher.dispatch(
      { origin, path: pathname + search, method: "POST", headers, body },
      {
        onConnect(abort: () => void) {
          if (isLate) abort();
          hangUp = abort;
        },
        onHeaders(code: number) {
          status = code;
          return true;
        },
        onData(chunk: Buffer) {
          chunks.push(chunk);
          return true;
        },
        onComplete() {
          clearTimeout(timer);
          // These two ask for the same call at another address, so it has not been applied.
          if (status === 307 || status === 308) resolve(postByFetch(endpoint, body));
          else resolve([status, Buffer.concat(chunks).toString()]);
        },
        onError(cause: unknown) {
          clearTimeout(timer);
          reject(new TypeError("The call failed", { cause }));
        },
      },
    );
  });
};
