import type { BodySource } from "../../http/body.ts";
import type { Bytes } from "../../support/bytes.ts";
import { bodyReader, bodyWasUsed, lazyBody, withBody } from "../body.ts";
import type { Platform } from "../platform.ts";

/** What `createGuard` gives to callbacks. */
export interface FetchContext<Env = unknown> {
  readonly request: Request;
  readonly platform: Platform<Env>;
}

/** Hands out the request and, once the guard has taken its body, a fresh copy whenever the last has been read. */
export class RereadableContext<Env> implements FetchContext<Env> {
  readonly platform: Platform<Env>;
  #request: Request;
  #makeBody: (() => Bytes | ReadableStream<Uint8Array>) | undefined;

  constructor(request: Request, platform: Platform<Env>) {
    this.#request = request;
    this.platform = platform;
  }

  get request(): Request {
    if (this.#makeBody && this.#request.bodyUsed) this.#request = withBody(this.#request, this.#makeBody());
    return this.#request;
  }

  /** Static, so that callbacks do not find it on their context. */
  static openBody<Env>(context: RereadableContext<Env>): BodySource {
    if (context.request.bodyUsed) throw bodyWasUsed();
    const { putBack, ...reader } = bodyReader(context.request, context.platform);
    let isRestored = false;
    return {
      ...reader,
      defer(read) {
        context.#useBody(() => lazyBody(read));
      },
      restore({ bytes }) {
        if (isRestored) return;
        isRestored = true;
        const canPutBack = putBack && !context.#makeBody;
        if (canPutBack) putBack(bytes);
        context.#useBody(() => bytes, canPutBack);
      },
    };
  }

  #useBody(makeBody: () => Bytes | ReadableStream<Uint8Array>, isInRequest = false): void {
    this.#makeBody = makeBody;
    if (!isInRequest) this.#request = withBody(this.#request, makeBody());
  }
}
