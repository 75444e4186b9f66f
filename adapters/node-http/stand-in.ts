/** The response that a handler writes to. It has no client, and turns what it is given into a Fetch `Response`. */

import type { IncomingMessage } from "node:http";
import { type OutgoingHttpHeader, type OutgoingHttpHeaders, ServerResponse, STATUS_CODES } from "node:http";
import { Socket } from "node:net";
import process from "node:process";
import { type HandlerOutcome, threw } from "../../src/guard/outcome.ts";
import { toHeaders } from "../../src/http/headers.ts";
import type { Bytes } from "../../src/support/bytes.ts";
import { toHeaderList } from "./headers.ts";
import type { Outgoing } from "./send.ts";
import { WholeResponse } from "./whole-response.ts";
import { type WriteCallback, WrittenBody } from "./written-body.ts";

type HeadFields = OutgoingHttpHeaders | OutgoingHttpHeader[];

const BODILESS_STATUSES = [204, 205, 304];

/** `write` and `end` take a chunk, an encoding and a callback, and any of those can be left out. */
function parseWrite(args: unknown[]): { bytes: Bytes; callback: WriteCallback | undefined } {
  const [chunk, encoding] = args.filter((arg) => typeof arg !== "function") as [string?, BufferEncoding?];
  // A copy, since the writer may use its buffer again.
  const bytes = Buffer.from(chunk ?? "", encoding ?? undefined);
  return { bytes, callback: args.find((arg): arg is WriteCallback => typeof arg === "function") };
}

function toResponse(body: Bytes | ReadableStream<Uint8Array>, head: ResponseInit): Response {
  if (BODILESS_STATUSES.includes(head.status ?? 0)) return new Response(null, head);
  return body instanceof ReadableStream ? new Response(body, head) : new WholeResponse(body, head);
}

export class StandIn extends ServerResponse {
  /** Resolves at the first write, or once the handler has destroyed the response. */
  readonly outcome: Promise<HandlerOutcome>;
  readonly #client: Outgoing;
  #resolve!: (outcome: HandlerOutcome) => void;
  #head: ResponseInit | undefined;
  #body: WrittenBody | undefined;
  #isClientClosed = false;
  /** It leads nowhere, and closes with this response. Some libraries learn of an end only from the socket. */
  #ownSocket: Socket | undefined;

  /** It starts with the status and the headers that `client` has so far. */
  constructor(message: IncomingMessage, client: Outgoing) {
    super(message);
    this.#client = client;
    this.statusCode = client.statusCode;
    // Otherwise a request over HTTP/2 could have no trailers.
    this.useChunkedEncodingByDefault = true;
    Object.assign(this, { socket: client.socket });
    for (const [name, value = []] of Object.entries(client.getHeaders()))
      this.setHeader(name, Array.isArray(value) ? [...value] : value);
    this.outcome = new Promise((resolve) => {
      this.#resolve = resolve;
    });
  }

  override writeHead(status: number, second?: string | HeadFields, third?: HeadFields): this {
    const fields = typeof second === "string" ? third : (third ?? second);
    // Some middleware writes the head whenever the client's own response has none yet.
    if (this.headersSent && !fields && status === this.#head?.status) return this;
    if (Array.isArray(fields)) this.#setRawHeaders(fields.flat());
    else for (const [name, value] of Object.entries(fields ?? {})) this.setHeader(name, value as string);
    super.writeHead(status, typeof second === "string" ? second : undefined);
    const { statusCode, statusMessage } = this;
    const statusText = statusMessage === (STATUS_CODES[statusCode] ?? "unknown") ? "" : statusMessage;
    this.#head = { status: statusCode, statusText, headers: toHeaders(toHeaderList(this.getHeaders())) };
    return this;
  }

  override flushHeaders(): void {
    if (!this.writableEnded) this.#openBody();
  }

  override write(...args: unknown[]): boolean {
    const { bytes, callback } = parseWrite(args);
    if (!this.writableEnded) return this.#openBody().write(bytes, callback);
    if (callback) process.nextTick(callback, new Error("write after end"));
    return false;
  }

  override end(...args: unknown[]): this {
    const { bytes, callback } = parseWrite(args);
    if (callback) this.once("finish", callback);
    if (this.writableEnded) return this;
    if (this.#body) this.#body.end(bytes);
    else this.#answer(bytes);
    this.finished = true;
    if (this.#isClientClosed) this.#close();
    return this;
  }

  /** A response that has ended is kept, whatever goes wrong afterwards. */
  override destroy(error?: Error): this {
    if (this.writableEnded) return this;
    this.#resolve({ kind: "unanswered", error });
    this.#close();
    return this;
  }

  override writeEarlyHints(hints: Record<string, string | string[]>, callback?: () => void): void {
    if (!this.#client.headersSent) this.#client.writeEarlyHints(hints, callback);
    else if (callback) process.nextTick(callback);
  }

  override setTimeout(ms: number, callback?: () => void): this {
    if (!this.#isClientClosed) this.#client.setTimeout(ms, callback);
    return this;
  }

  override addTrailers(trailers: Parameters<ServerResponse["addTrailers"]>[0]): void {
    if (!this.#client.writableEnded) this.#client.addTrailers(trailers);
  }

  /** The client has had an answer, or has left. If the handler's result `isWanted` still, the handler is not told. */
  clientClosed(isWanted: boolean): void {
    this.#isClientClosed = true;
    // The connection may now serve another request.
    this.#ownSocket = this.writableEnded ? undefined : new Socket();
    Object.assign(this, { socket: this.#ownSocket ?? null });
    if (this.destroyed) this.#ownSocket?.destroy();
    if (this.writableEnded || !isWanted) this.#close();
  }

  /** `list` has names and values by turns, and may repeat a name. */
  #setRawHeaders(list: (string | number)[]): void {
    for (let index = 0; index < list.length; index += 2) this.removeHeader(`${list[index]}`);
    for (let index = 0; index < list.length; index += 2)
      this.appendHeader(`${list[index]}`, list[index + 1] as string);
  }

  #openBody(): WrittenBody {
    if (this.#body) return this.#body;
    const body = new WrittenBody({ onDrain: () => this.emit("drain"), onCancel: () => this.#close() });
    const response = this.#answer(body.stream);
    this.#body = body;
    if (this.destroyed) body.fail();
    else if (!response?.body) body.stream.pipeTo(new WritableStream()).catch(() => this.#close());
    return body;
  }

  #answer(body: Bytes | ReadableStream<Uint8Array>): Response | undefined {
    if (!this.headersSent) this.writeHead(this.statusCode);
    try {
      const response = toResponse(body, this.#head as ResponseInit);
      this.#resolve({ kind: "response", response });
      return response;
    } catch (error) {
      // Node allows statuses that a `Response` does not, such as 999.
      this.#resolve(threw(error));
      return undefined;
    }
  }

  #close(): void {
    if (this.destroyed) return;
    this.destroyed = true;
    const hasEnded = this.writableEnded;
    if (!hasEnded) this.#body?.fail();
    this.#ownSocket?.destroy();
    process.nextTick(() => {
      Object.defineProperty(this, "closed", { value: true });
      if (hasEnded) this.emit("finish");
      this.emit("close");
    });
  }
}
