/**
 * Keeps the server's own request for the handler, although the guard has to read its body first. A server adds
 * members to its request (`nextUrl`, `params`), and knows it by its identity (Bun's `server.requestIP`).
 *
 * So the guard reads a clone, or reads past the request with a shortcut. Callbacks are lent the bytes that it has read,
 * and the request's own body is left for the handler. Where that cannot be done, everybody gets a copy.
 */
import type { BodySource } from "../../http/body.ts";
import { abortsAfterResponse, onWorkers } from "../../support/runtime.ts";
import { type BodyReader, bodyReader, bodyWasUsed, lazyBody } from "../body.ts";
import type { Platform } from "../platform.ts";
import { copyOf, hasLentBody, lendBody, type MakeBody } from "./replace-body.ts";

/** Some releases of Node cancel a request's body once its clone has been collected. */
const CLONE = Symbol();

/** Returns `undefined` where a clone would not leave the request's own body in a state to be read. */
function cloneOf(request: Request & { [CLONE]?: Request }): Request | undefined {
  // Deno closes a request once it is answered, and a handler may read its body after a 504.
  if (abortsAfterResponse()) return undefined;
  // A Worker has no memory to hold a body twice, and only a copy has headers that a handler can change.
  if (onWorkers()) return undefined;
  try {
    request[CLONE] = request.clone();
    return request[CLONE];
  } catch {
    // A frozen request takes no property, and a Proxy may hide from `clone` what that needs.
    return undefined;
  }
}

export class KeptRequest<Req extends Request> {
  /** The server's request, or the latest copy of it. Only its head may be read from here. */
  current: Req;
  #isCopied = false;
  /** Set once the guard has opened the body. */
  #makeBody: MakeBody | undefined;
  /** The guard has read the whole body. */
  #isRead = false;
  #hasHandlerStarted = false;
  /** Set while the request has a lent body. */
  #endLoan: (() => void) | undefined;

  constructor(request: Req) {
    this.current = request;
  }

  openBody(platform: Platform): BodySource {
    if (this.current.bodyUsed) throw bodyWasUsed();
    const { putBack, ...reader } = this.#reader(platform);
    return {
      ...reader,
      defer: (read) => this.#setBody(() => lazyBody(read)),
      restore: ({ bytes }) => {
        if (this.#isRead) return;
        this.#isRead = true;
        putBack?.(bytes);
        this.#setBody(() => bytes);
      },
    };
  }

  forCallback(): Req {
    const isLeftForHandler = !this.#isCopied && !this.#hasHandlerStarted && !this.#endLoan;
    if (this.#makeBody && (isLeftForHandler || this.current.bodyUsed)) this.#renewBody(this.#makeBody);
    return this.current;
  }

  forHandler(): Req {
    // A large body that the guard had no need of is still read through it, within its bounds.
    if (!this.#isRead) this.forCallback();
    this.#hasHandlerStarted = true;
    if (!this.#isRead) return this.current;

    this.#endLoan?.();
    this.#endLoan = undefined;
    // A callback can get past its loan, with `fetch(request)` for instance.
    this.#isCopied ||= this.current.bodyUsed;
    return this.forCallback();
  }

  #reader(platform: Platform): BodyReader {
    const request = this.current;
    // A guard further out may have lent this body, which a shortcut would then take from under it.
    const direct = bodyReader(request, hasLentBody(request) ? {} : platform);
    if (direct.putBack) return direct;
    const clone = cloneOf(request);
    this.#isCopied = !clone;
    return clone ? { ...direct, read: bodyReader(clone, {}).read } : direct;
  }

  #setBody(makeBody: MakeBody): void {
    this.#makeBody = makeBody;
    if (this.#isCopied) this.#renewBody(makeBody);
  }

  #renewBody(makeBody: MakeBody): void {
    if (!this.#isCopied) {
      this.#endLoan?.();
      this.#endLoan = lendBody(this.current, makeBody);
      // A Proxy may answer from another object than the one that it lets us write to.
      this.#isCopied = this.current.bodyUsed;
    }
    if (this.#isCopied) this.current = copyOf(this.current, makeBody);
  }
}
