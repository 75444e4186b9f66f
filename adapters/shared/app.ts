import type { Platform } from "../../src/hosts/platform.ts";
import { invalid } from "../../src/support/options.ts";

/** The third argument of a Worker's `fetch`, which is where Hono looks for `waitUntil` on any runtime. */
export interface ExecutionContext {
  waitUntil(work: Promise<unknown>): void;
  passThroughOnException(): void;
}

type Reply = Response | Promise<Response>;

/** A Hono app, anything else with a `fetch`, or a function that is given the `platform` for `createGuard`. */
export type App<Env = unknown> =
  | { fetch(request: Request, env: never, context: never): Reply }
  | ((request: Request, platform: Platform<Env>) => Reply);

export type AppFetch<Env> = (request: Request, env: Env, context: ExecutionContext) => Reply;

export function toFetch<Env>(
  app: App<Env>,
  addressOf: (request: Request, env: Env) => string | undefined,
): AppFetch<Env> {
  if (typeof app === "function") {
    return (request, env, context) =>
      app(request, { address: addressOf(request, env), env, waitUntil: (work) => context.waitUntil(work) });
  }
  if (typeof app?.fetch !== "function")
    invalid("app", "a Hono app, an object with fetch, or a function", app);
  return (request, env, context) => app.fetch(request, env as never, context as never);
}
