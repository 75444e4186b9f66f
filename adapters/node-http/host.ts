/**
 * The host for frameworks whose handlers write to Node's response. The handler writes to a `StandIn`, so the guard
 * alone decides what the client is sent, and when.
 */
import type { IncomingMessage } from "node:http";
import { guardRequest } from "../../src/guard/guard.ts";
import type { Host, HostRequest } from "../../src/guard/host.ts";
import { type GuardOptions, type GuardSettings, toGuardSettings } from "../../src/guard/options.ts";
import type { HandlerOutcome } from "../../src/guard/outcome.ts";
import type { SharedState } from "../../src/guard/shared-state.ts";
import type { BodySource } from "../../src/http/body.ts";
import { type HeaderList, type HeaderReader, setFields } from "../../src/http/headers.ts";
import type { Bytes } from "../../src/support/bytes.ts";
import type { PendingWork } from "../shared/pending.ts";
import { Exchange, isClosed } from "./exchange.ts";
import { headerReader } from "./headers.ts";
import { type Outgoing, sendStream, sendWhole } from "./send.ts";
import { StandIn } from "./stand-in.ts";
import { readWhole, WholeResponse } from "./whole-response.ts";

/** What the requests of one guard share. */
export interface NodeGuard<Context> {
  settings: GuardSettings<Context>;
  /** Without `trustProxy`, the framework says who the client is. */
  usesFrameworkAddress: boolean;
  pending: PendingWork;
}

export function toNodeGuard<Context>(
  options: GuardOptions<Context>,
  pending: PendingWork,
): NodeGuard<Context> {
  return {
    settings: toGuardSettings(options),
    usesFrameworkAddress: options.trustProxy === undefined,
    pending,
  };
}

export abstract class NodeHost<Context> implements Host<Context>, HostRequest {
  readonly context: Context;
  readonly shared: SharedState;
  readonly headers: HeaderReader;
  readonly mountPath = "";
  readonly responseClass = WholeResponse;
  lostBodyError: Error | undefined;
  protected readonly guard: NodeGuard<Context>;
  protected readonly message: IncomingMessage;
  /** The response that leads to the client. */
  protected client: Outgoing;
  /** Set once the handler runs, unless it answers the client by itself. */
  protected standIn: StandIn | undefined;
  readonly #socketAddress: string | undefined;
  readonly #clientClosed: Promise<void>;
  #outerHeaders: HeaderList | undefined;
  #state: "admitting" | "running" | "detached" | "answered" = "admitting";

  constructor(guard: NodeGuard<Context>, context: Context, message: IncomingMessage, client: Outgoing) {
    const { shared, socketAddress } = Exchange.of(message, client);
    this.guard = guard;
    this.context = context;
    this.message = message;
    this.client = client;
    this.shared = shared;
    this.headers = headerReader(message);
    this.#socketAddress = socketAddress;
    this.#clientClosed = new Promise((resolve) => {
      if (isClosed(message, client)) resolve();
      else client.on("close", resolve);
    });
  }

  /** The path and query as they arrived. */
  protected abstract get target(): string;
  protected abstract frameworkAddress(): string | undefined;
  protected abstract headersSoFar(): HeaderList;
  /** The headers of a response that the handler will send by itself. */
  protected abstract get ownHeaders(): Pick<Headers, "get" | "set">;
  /** From here, what the handler writes must go to `standIn`. */
  protected abstract divertTo(standIn: StandIn): void;
  protected abstract startHandler(): void;
  /** Gives an error to the framework's error handling. The handler has not run. */
  protected abstract fail(error: unknown): void;
  /** The error that the handler's response was made for, if there was one. */
  protected abstract errorBehind(response: Response): unknown;
  abstract openBody(): Promise<BodySource>;

  /** Guards the request. It never rejects. */
  async serve(): Promise<void> {
    try {
      await guardRequest(this.guard.settings, this, this);
      // The handler has destroyed its response, or a guard further out has answered.
      if (this.#state !== "answered") this.client.destroy();
    } catch (error) {
      if (!this.standIn) return this.fail(error);
      console.error("edgeward: the handler's response could not be sent", error);
      this.respond(new Response(null, { status: 500, headers: this.outerHeaders }), false);
    }
  }

  get outerHeaders(): HeaderList {
    return this.#outerHeaders ?? this.headersSoFar();
  }

  async run(): Promise<HandlerOutcome> {
    const standIn = new StandIn(this.message, this.client);
    this.standIn = standIn;
    this.#outerHeaders = this.headersSoFar();
    this.#state = "running";
    this.divertTo(standIn);
    this.#clientClosed.then(() => this.clientClosed(standIn));
    this.startHandler();
    const outcome = await standIn.outcome;
    return outcome.kind === "response" ? { ...outcome, error: this.errorBehind(outcome.response) } : outcome;
  }

  async passThrough(fields: HeaderList): Promise<HandlerOutcome> {
    setFields(this.ownHeaders, fields, this.shared.hasOrigin);
    this.#state = "answered";
    this.startHandler();
    await this.#clientClosed;
    return { kind: "unanswered" };
  }

  detach(): void {
    this.#state = "detached";
  }

  respond(response: Response, isRefusal: boolean): void {
    const isHandlers = this.#state === "running";
    this.#state = "answered";
    // Nobody will read the rest of the body, and until it is gone the connection can serve nothing else.
    if (!this.standIn) this.message.resume();
    const sending = isHandlers ? this.sendOn(response) : this.sendOwn(response, isRefusal);
    sending.catch(() => this.client.destroy());
  }

  waitUntil(work: Promise<unknown>): void {
    this.guard.pending.waitUntil(work);
  }

  knownBody(response: Response): Bytes | undefined {
    // The guard would store no status text beside a known body.
    return response.statusText ? undefined : WholeResponse.bytesOf(response);
  }

  get method(): string {
    return this.message.method ?? "GET";
  }

  /** It is normalised as a Fetch server's is, so that the two give one fingerprint. */
  get url(): string {
    const { target } = this;
    return new URL(target.startsWith("/") ? `http://host${target}` : target, "http://host").href;
  }

  get peerAddress(): string | undefined {
    return (this.guard.usesFrameworkAddress && this.frameworkAddress()) || this.#socketAddress;
  }

  /** Sends the handler's response. */
  protected async sendOn(response: Response): Promise<void> {
    const bytes = WholeResponse.bytesOf(response);
    if (bytes || !response.body) sendWhole(this.client, response, bytes ?? new Uint8Array());
    else await sendStream(this.client, response, response.body, this.#clientClosed);
  }

  /** Sends a refusal, a replay or a 504. */
  protected async sendOwn(response: Response, _isRefusal: boolean): Promise<void> {
    sendWhole(this.client, response, await readWhole(response));
  }

  protected clientClosed(standIn: StandIn): void {
    const { state, deadline } = this.shared;
    // A handler that sees `close` may never end its response. Reading `signal` starts the deadline's watch on the
    // client, whose abort stops the renewals, so that the permit lapses.
    if (!standIn.writableEnded) void deadline.signal;
    standIn.clientClosed(state.idempotency !== undefined);
    // A body that the guard has put back would otherwise never end.
    if (state.idempotency) standIn.once("close", () => this.message.resume());
  }

  /** The handler has taken the connection for itself, so there is nothing to send or to time out. */
  protected standAside(): void {
    this.#state = "answered";
    this.standIn?.destroy();
  }
}
