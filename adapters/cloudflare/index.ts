import { peerAddress } from "../../src/http/platform.ts";
import { checkNames } from "../../src/support/options.ts";
import { type App, type Fetch, toFetch } from "../shared/app.ts";

export type { App };

export interface Worker<Env> {
  fetch: Fetch<Env>;
}

/** Gives a Worker's default export, which passes the app its bindings, `waitUntil` and the client's address. */
export function worker<Env = unknown>(app: App<Env>, options: Record<string, never> = {}): Worker<Env> {
  checkNames("worker's options", options, []);
  return { fetch: toFetch(app, (request) => peerAddress(request, {})) };
}
