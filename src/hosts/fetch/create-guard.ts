import { guardRequest } from "../../guard/guard.ts";
import type { Inspectable } from "../../guard/identify.ts";
import { type GuardOptions, type Settings, toSettings } from "../../guard/options.ts";
import { Passage } from "../../guard/passage.ts";
import { type GuardState, markClaimed, visitFor } from "../../guard/visit.ts";
import {
  type BodySource,
  bodySource,
  bodyWasUsed,
  lazyBody,
  type RequestBody,
  withBody,
} from "../../http/body.ts";
import type { Bytes } from "../../support/bytes.ts";
import { ignore } from "../../support/errors.ts";
import { invalid, requiredFunction } from "../../support/options.ts";
import type { Platform } from "../platform.ts";

/** What `createGuard` gives to callbacks. */
export interface FetchContext<Env = unknown> {
  readonly request: Request;
  readonly platform: Platform<Env>;
}

export type Handler = (request: Request, state: GuardState) => Response | Promise<Response>;
export type Guard<Env = unknown> = (
  request: Request,
  handler: Handler,
  platform?: Platform<Env>,
) => Promise<Response>;

/** Hands out the request and, once its body is buffered, a fresh copy whenever the last has been read. */
class RereadableContext<Env> implements FetchContext<Env> {
  readonly platform: Platform<Env>;
  #request: Request;
  #body: (() => Bytes | ReadableStream<Uint8Array>) | undefined;

  constructor(request: Request, platform: Platform<Env>) {
    this.#request = request;
    this.platform = platform;
  }

  get request(): Request {
    if (this.#body && this.#request.bodyUsed) this.keepBody(this.#body, false);
    return this.#request;
  }

  keepBody(body: () => Bytes | ReadableStream<Uint8Array>, isIntact: boolean): void {
    this.#body = body;
    if (!isIntact) this.#request = withBody(this.#request, body());
  }
}

class FetchPassage<Env> extends Passage<FetchContext<Env>> implements Inspectable<FetchContext<Env>> {
  declare readonly context: RereadableContext<Env>;
  readonly #handler: Handler;

  constructor(
    settings: Settings<FetchContext<Env>>,
    request: Request,
    handler: Handler,
    platform: Platform<Env>,
  ) {
    super(settings, visitFor(request), new RereadableContext(request, platform));
    this.#handler = requiredFunction("handler", handler);
  }

  get request(): Request {
    return this.context.request;
  }

  get platform(): Platform {
    return this.context.platform;
  }

  async openBody(): Promise<BodySource> {
    if (this.request.bodyUsed) throw bodyWasUsed();
    return bodySource(this.request, this.platform);
  }

  deferBody(read: () => Promise<Bytes>): void {
    this.context.keepBody(() => lazyBody(read), false);
  }

  setBody({ bytes }: RequestBody, putBack: BodySource["putBack"]): void {
    putBack?.(bytes);
    this.context.keepBody(() => bytes, !!putBack);
  }

  async runHandler(): Promise<Response> {
    const { request, visit } = this;
    markClaimed(request, visit);
    const response = await this.#handler(request, visit);
    return response?.headers ? response : invalid("the handler's result", "a Response", response);
  }

  waitUntil(work: Promise<unknown>): void {
    this.context.platform.waitUntil?.(work);
  }

  caughtError = ignore;
  detach = ignore;
}

/**
 * The guard for any server that speaks the Fetch API.
 *
 * ```ts
 * const guard = createGuard({ store, user: ({ request }) => userOf(request), timeout: "5s", idempotency: true });
 * const response = await guard(request, (request, { signal }) => charge(request, signal), platform);
 * ```
 */
export function createGuard<Env = unknown>(options: GuardOptions<FetchContext<Env>>): Guard<Env> {
  const settings = toSettings(options);
  return async function guard(request, handler, platform = {}) {
    const passage = new FetchPassage(settings, request, handler, platform);
    // There is no answer only behind another guard's 504, where it is not read.
    return (await passage.seeOut(guardRequest(settings, passage))) ?? new Response(null, { status: 504 });
  };
}
