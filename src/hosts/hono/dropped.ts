/**
 * A handler can call a middleware of ours inline, be refused, and still go on to answer. Hono would drop that
 * answer, since the refusal has finalized the context. Inside a claim it must not be lost: it is the result of
 * work that has run, and taking the refusal for the result would free the key.
 */
import type { Context } from "hono";

export const RESPONSE_MAKERS = ["newResponse", "body", "text", "json", "html", "redirect"] as const;

/** Returns a function that gives the latest response made with the context from now on, unless it repeats the refusal. */
export function watchForAnswer(c: Context, refusal: Response): () => Response | undefined {
  const refusalHeaders = [...refusal.headers].filter(
    ([name]) => name === "retry-after" || name === "cache-control",
  );
  let answer: Response | undefined;
  for (const name of RESPONSE_MAKERS) {
    const make = c[name];
    const watched = (...args: unknown[]): unknown => {
      const response: unknown = Reflect.apply(make, c, args);
      if (!(response instanceof Response) || response.status === refusal.status) return response;
      // Hono starts each response from the headers of the context's own, which is the refusal.
      for (const [name, value] of refusalHeaders)
        if (response.headers.get(name) === value) response.headers.delete(name);
      answer = response;
      return response;
    };
    Reflect.defineProperty(c, name, { value: watched, configurable: true, writable: true });
  }
  return () => answer;
}
