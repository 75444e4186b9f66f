/** The host for a plain function from `Request` to `Response`. */
import type { Host, HostRequest } from "../../guard/host.ts";
import type { HandlerOutcome } from "../../guard/outcome.ts";
import type { GuardState, SharedState } from "../../guard/shared-state.ts";
import type { BodySource } from "../../http/body.ts";
import type { HeaderList } from "../../http/headers.ts";
import type { Bytes } from "../../support/bytes.ts";
import { invalid } from "../../support/options.ts";
import { markIfClaimed, sharedStateOf } from "../enclosing-claim.ts";
import { mountPath, type Platform, peerAddress } from "../platform.ts";
import { shortcutsOf } from "../shortcuts.ts";
import { type FetchContext, RereadableContext } from "./context.ts";

export type Handler = (request: Request, state: GuardState) => Response | Promise<Response>;

/** It needs no `detach`: a handler's only way to answer is to return, and the guard decides who gets that. */
export class FetchHost<Env> implements Host<FetchContext<Env>>, HostRequest {
  readonly context: RereadableContext<Env>;
  readonly shared: SharedState;
  readonly outerHeaders: HeaderList = [];
  /** Set once the guard has answered. */
  response: Response | undefined;
  readonly #handler: Handler;

  constructor(request: Request, handler: Handler, platform: Platform<Env>) {
    this.context = new RereadableContext(request, platform);
    this.shared = sharedStateOf(request);
    this.#handler = handler;
  }

  async run(): Promise<HandlerOutcome> {
    try {
      const { request } = this.context;
      markIfClaimed(request, this.shared);
      const response = await this.#handler(request, this.shared.state);
      if (!response?.headers) invalid("the handler's result", "a Response", response);
      return { kind: "response", response };
    } catch (error) {
      return { kind: "threw", error };
    }
  }

  respond(response: Response): void {
    this.response = response;
  }

  waitUntil(work: Promise<unknown>): void {
    this.context.platform.waitUntil?.(work);
  }

  knownBody(response: Response): string | Bytes | undefined {
    return shortcutsOf(this.context.platform)?.peekResponse(response);
  }

  get method(): string {
    return this.context.request.method;
  }

  get url(): string {
    return this.context.request.url;
  }

  get headers(): Headers {
    return this.context.request.headers;
  }

  get peerAddress(): string | undefined {
    return peerAddress(this.context.request, this.context.platform);
  }

  get mountPath(): string {
    return mountPath(this.context.platform);
  }

  async openBody(): Promise<BodySource> {
    return RereadableContext.openBody(this.context);
  }
}
