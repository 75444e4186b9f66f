/**
 * A handler can call a middleware of ours inline, be refused, and still go on to answer. Hono would drop that
 * answer, since the refusal has finalized the context. Inside a claim it must not be lost: it is the result of
 * work that has run, and taking the refusal for the result would free the key.
 */
import type { Context } from "hono";

const MAKERS = ["newResponse", "body", "text", "json", "html", "redirect"] as const;

/** Returns a function that gives the latest success that was made with the context from now on. */
export function watchForSuccess(c: Context): () => Response | undefined {
  const refusalHeaders = [...c.res.headers].filter(
    ([name]) => name === "retry-after" || name === "cache-control",
  );
  let success: Response | undefined;
  for (const name of MAKERS) {
    const make = c[name];
    const watched = (...args: unknown[]): unknown => {
      const response: unknown = Reflect.apply(make, c, args);
      if (!(response instanceof Response) || response.status >= 400) return response;
      // Hono starts each response from the headers of the context's own, which is the refusal.
      for (const [name, value] of refusalHeaders)
        if (response.headers.get(name) === value) response.headers.delete(name);
      success = response;
      return response;
    };
    Object.defineProperty(c, name, { value: watched, configurable: true, writable: true });
  }
  return () => success;
}
