/**
 * A reply writes to its `raw`, which is replaced by the stand-in. So Fastify's serializer, error handler and `onSend`
 * hooks all do their usual work on the handler's answer, before or after a 504, and what they write is what is stored.
 */
import process from "node:process";
import type { FastifyReply, FastifyRequest } from "fastify";
import type { BodySource } from "../../src/http/body.ts";
import type { HeaderList } from "../../src/http/headers.ts";
import type { LentResponse } from "../../src/idempotency/lent-response.ts";
import { toHeaderList, toHeaderRecord } from "../node-http/headers.ts";
import { type NodeGuard, NodeHost } from "../node-http/host.ts";
import { keptBody, unreadBody, wasRead } from "../node-http/request-body.ts";
import type { StandIn } from "../node-http/stand-in.ts";
import { CLAIMED_ADDRESS, forgedRequest, trustsAllWarning } from "../node-http/trust.ts";
import { readWhole } from "../node-http/whole-response.ts";
import { type BodyTap, bodyWasLost, bodyWasTooLong } from "./body.ts";
import { decodedUnlessAccepted, lendDecoded } from "./encoding.ts";

/** What the plugin's hooks find out about a request. */
export interface Observed {
  tap?: BodyTap | undefined;
  error?: unknown;
}

export interface RouteCall {
  request: FastifyRequest;
  reply: FastifyReply;
  observed: Observed;
  handler(): unknown;
}

/** The servers whose `trustProxy` option has been looked at. */
const checkedServers = new WeakSet<object>();

export class FastifyHost extends NodeHost<FastifyRequest> {
  /** For Fastify to treat as the handler's own result. */
  readonly result: Promise<unknown>;
  readonly #call: RouteCall;
  /**
   * Whether awaiting the reply came back before the reply had ended. That happens at once after `hijack()`, and before
   * Fastify 5.12.9 at any close, as at a 504. An async handler that returned the reply then resolves, but is not done.
   */
  #hasResolvedUnsent = false;
  #resolve!: (result: unknown) => void;
  #reject!: (error: unknown) => void;

  constructor(guard: NodeGuard<FastifyRequest>, call: RouteCall) {
    const { request, reply } = call;
    super(guard, request, request.raw, reply.raw);
    this.#call = call;
    this.result = new Promise((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
    });
    request.guard = this.shared.state;
  }

  async openBody(): Promise<BodySource> {
    const { message } = this;
    const { tap } = this.#call.observed;
    // Such a parser as @fastify/multipart leaves the stream for the handler.
    if (!wasRead(message) && !message.readableFlowing) {
      tap?.stop();
      return unreadBody(message);
    }
    if (tap && !tap.isHeldUp) {
      // A body that is over `maxRequestBytes` too gets its 413 first.
      return tap.toSource(() => {
        this.lostBodyError = bodyWasTooLong();
      });
    }
    this.lostBodyError = bodyWasLost();
    return keptBody(message, new Uint8Array());
  }

  override detach(): void {
    super.detach();
    if (this.standIn) this.client.prependListener("finish", () => this.#showClientStatus());
  }

  lendDecoded(response: Response): LentResponse | undefined {
    return lendDecoded(response);
  }

  protected get target(): string {
    return this.context.originalUrl;
  }

  protected frameworkAddress(): string | undefined {
    const request = this.context;
    if (!checkedServers.has(request.server.server)) {
      checkedServers.add(request.server.server);
      const forged: FastifyRequest = Object.create(request, { raw: { value: forgedRequest() } });
      if (forged.ip === CLAIMED_ADDRESS)
        this.guard.settings.report(trustsAllWarning("Fastify's trustProxy option"), request);
    }
    return request.ip;
  }

  protected headersSoFar(): HeaderList {
    return toHeaderList(this.#call.reply.getHeaders());
  }

  protected get ownHeaders(): Pick<Headers, "get" | "set"> {
    const { reply } = this.#call;
    return {
      get: (name) => reply.getHeader(name)?.toString() ?? null,
      // A hijacked reply sends only the headers of its `raw`.
      set: (name, value) => reply.header(name, value).raw.setHeader(name, value),
    };
  }

  protected divertTo(standIn: StandIn): void {
    const { reply } = this.#call;
    const { then } = reply;
    reply.raw = standIn;
    // biome-ignore lint/suspicious/noThenProperty: a reply is a thenable already
    reply.then = (fulfilled, rejected) => {
      const onResolved = (): void => {
        this.#hasResolvedUnsent = !reply.raw.writableEnded;
        fulfilled();
      };
      then.call(reply, onResolved, rejected);
    };
  }

  protected startHandler(): void {
    this.#dropTap();
    this.#runHandler().then(this.#resolve, this.#reject);
  }

  protected fail(error: unknown): void {
    this.#dropTap();
    this.#reject(error);
  }

  protected errorBehind(): unknown {
    return this.#call.observed.error;
  }

  protected override async sendOwn(response: Response, isRefusal: boolean): Promise<void> {
    const { request, reply } = this.#call;
    if (isRefusal) this.#dropTap();
    // The reply is the handler's, so its 504 goes past it.
    if (this.standIn) return super.sendOwn(response, isRefusal);
    if (response.headers.has("idempotent-replayed")) {
      // A stored response has been through the `onSend` hooks once, and must not be changed by them again.
      reply.hijack();
      await super.sendOwn(decodedUnlessAccepted(response, request.headers["accept-encoding"]), isRefusal);
    } else {
      const body = Buffer.from(await readWhole(response));
      reply.removeHeader("set-cookie").code(response.status).headers(toHeaderRecord(response.headers));
      reply.send(body.length > 0 ? body : undefined);
    }
    this.#resolve(reply);
  }

  /** A request that turned out to have no key must not have the rest of its body kept. */
  #dropTap(): void {
    const { observed } = this.#call;
    if (!observed.tap) return;
    observed.tap.stop();
    observed.tap = undefined;
  }

  async #runHandler(): Promise<unknown> {
    const { request, reply, handler } = this.#call;
    const { standIn } = this;
    const returned = handler();
    const payload = returned === reply ? undefined : await returned;
    if (reply.sent && !reply.raw.headersSent && "upgrade" in request.headers) this.standAside();
    // A handler that returns its reply, or is not async and returns nothing, will call `send` when it is ready.
    const hasReturnedReply = returned === reply || (this.#hasResolvedUnsent && payload === undefined);
    if (returned === undefined || hasReturnedReply) {
      // If the reply resolved sooner, Fastify would send an empty 200 for it.
      await standIn?.outcome;
      return reply;
    }
    return standIn ? this.#ensureEnded(standIn, payload) : payload;
  }

  /** Returns the handler's payload for Fastify to send, and covers the two cases in which Fastify would not end the reply. */
  #ensureEnded(standIn: StandIn, payload: unknown): unknown {
    const { request, reply } = this.#call;
    const isUnanswered = payload === undefined && !reply.sent && !reply.raw.headersSent;
    // Fastify drops a stream for a response that has closed, and never ends that response.
    if (standIn.destroyed) standIn.destroy();
    else standIn.once("close", () => standIn.destroy());
    // Fastify sends nothing for an empty result once the client has left, and the guard would wait for ever.
    const hasNoClient = !request.socket || request.socket.destroyed;
    return isUnanswered && hasNoClient ? reply.send() : payload;
  }

  /** The log and the `onResponse` hooks should see the 504, and the handler must not. They run within one task. */
  #showClientStatus(): void {
    const { reply } = this.#call;
    const get = (): number => this.client.statusCode;
    const set = (status: number): unknown => reply.code(status);
    Object.defineProperty(reply, "statusCode", { configurable: true, get, set });
    queueMicrotask(() => process.nextTick(() => Reflect.deleteProperty(reply, "statusCode")));
  }
}
