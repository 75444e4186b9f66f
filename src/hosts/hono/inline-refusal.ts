/**
 * A handler can call a middleware of ours inline, be refused, and still go on to answer. Hono would drop that answer,
 * since the refusal has finalized the context. Inside a claim it must not be lost: it is the result of work that has
 * run, and taking the refusal for the result would free the key.
 *
 * So the context is opened again until whoever called the middleware has returned. As in `split.ts`, a return shows as
 * a look-up of `then`. If Hono stopped making those, the guard around would still close the context, and go by status.
 */
import type { Context } from "hono";
import { RESPONSE_MAKERS } from "./split.ts";

export interface RefusalWatch {
  /** The caller has returned with the refusal still in place, so it was middleware, or a handler that gave up. */
  readonly wasLeftStanding: boolean;
  /** Call once the caller must have returned. */
  close(): void;
  /** Ends the watch, and leaves the context as it is. */
  stop(): void;
}

/** Call as the very last act of a middleware that has put a refusal on the context. */
export function watchRefusal(c: Context): RefusalWatch {
  return new Watch(c);
}

class Watch implements RefusalWatch {
  #state: "open" | "standing" | "answered" = "open";
  #isWatching = true;
  /** The latest success that has been made with the context, and so may be dropped. */
  #success: Response | undefined;
  readonly #c: Context;
  readonly #status: number;
  readonly #ownHeaders: [name: string, value: string][];

  constructor(c: Context) {
    this.#c = c;
    this.#status = c.res.status;
    this.#ownHeaders = [...c.res.headers].filter(
      ([name]) => name === "retry-after" || name === "cache-control",
    );
    this.#watchMakers();
    // biome-ignore lint/suspicious/noThenProperty: it only observes; its value stays undefined
    Reflect.defineProperty(c, "then", { get: () => this.#onReturn(), configurable: true });
    // The caller resumes between these two microtasks, and may read `finalized` to learn of the refusal. An app's only
    // handler has index 0. Hono takes its response in any case, and would answer 404 for an open context.
    if (c.req.routeIndex > 0) queueMicrotask(() => queueMicrotask(() => this.#open()));
  }

  get wasLeftStanding(): boolean {
    return this.#state === "standing";
  }

  close(): void {
    if (this.#isWatching) this.#onReturn();
    this.stop();
  }

  stop(): void {
    if (this.#isWatching) Reflect.deleteProperty(this.#c, "then");
    this.#isWatching = false;
  }

  #open(): void {
    if (this.#isWatching && this.#state === "open") this.#c.finalized = false;
  }

  #onReturn(): void {
    const c = this.#c;
    if (this.#state === "answered") return;
    // A handler that calls the middleware through `every` seems to have returned when `every` has.
    const dropped = c.res.status === this.#status ? this.#success : undefined;
    if (dropped) c.res = dropped;
    if (!dropped && this.#state === "standing") return;
    c.finalized = true;
    this.#state = c.res.status === this.#status ? "standing" : "answered";
    if (this.#state === "standing") return;
    // Hono has copied the refusal's headers to the answer.
    for (const [name, value] of this.#ownHeaders)
      if (c.res.headers.get(name) === value) c.res.headers.delete(name);
  }

  #watchMakers(): void {
    const c = this.#c;
    for (const name of RESPONSE_MAKERS) {
      const make = c[name];
      const watched = (...args: unknown[]): unknown => {
        const response: unknown = Reflect.apply(make, c, args);
        if (response instanceof Response && response.status < 400) this.#success = response;
        return response;
      };
      Reflect.defineProperty(c, name, { value: watched, configurable: true, writable: true });
    }
  }
}
