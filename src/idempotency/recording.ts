/** Records a response's body for replay, while the same body goes to the client. */
import { ByteBuffer } from "../support/byte-buffer.ts";
import { type Bytes, type Chunk, toBytes } from "../support/bytes.ts";
import { type ChunkResult, pacedReads } from "../support/chunks.ts";
import { ignore } from "../support/errors.ts";

export interface Playback {
  /** The client may not see that the body is complete until this resolves. */
  saved: Promise<unknown>;
  /** The Content-Length, if there is one. Whoever has that many bytes knows that the body is complete. */
  length: number | undefined;
  onClientLeft(): void;
}

export class Recording {
  /** Resolves with true when the body has ended, and false if it failed, overflowed or was given up. */
  readonly ended: Promise<boolean>;
  #state: "recording" | "complete" | "stopped" = "recording";
  readonly #recorded = new ByteBuffer();
  readonly #reader: ReadableStreamDefaultReader<Chunk>;
  /** The read that was under way, or had failed, when recording stopped. */
  #unusedRead: Promise<ChunkResult> | undefined;
  #onProgress: () => void = ignore;
  #end!: (isComplete: boolean) => void;

  /** It reads as fast as the body is written, and never waits for the client. */
  constructor(body: ReadableStream<Chunk>, maxBytes: number) {
    this.#reader = body.getReader();
    this.ended = new Promise((resolve) => {
      this.#end = resolve;
    });
    this.#record(maxBytes).catch(() => this.stop());
  }

  get isComplete(): boolean {
    return this.#state === "complete";
  }

  /** All that has been recorded so far. */
  get bytes(): Bytes {
    return this.#recorded.bytes;
  }

  /** Gives up recording. The client still gets the whole body. */
  stop(): void {
    this.#finish("stopped");
  }

  /** Resolves once this much has been recorded, or recording has ended. */
  async reach(size: number): Promise<void> {
    while (this.#state === "recording" && this.#recorded.length < size) await this.#progress();
  }

  /** The body for the client: what has been recorded, and then the rest. Call it once. */
  play({ saved, length = Infinity, onClientLeft }: Playback): ReadableStream<Uint8Array> {
    let sentBytes = 0;
    const next = async (): Promise<Uint8Array | undefined> => {
      await this.reach(sentBytes + 1);
      // A copy, since the reader may change or transfer what it is given.
      if (sentBytes < this.#recorded.length) return this.bytes.slice(sentBytes);
      if (this.#state === "complete") return undefined;
      const read = this.#unusedRead ?? this.#reader.read();
      this.#unusedRead = undefined;
      const { done, value } = await read;
      return done ? undefined : toBytes(value);
    };
    return new ReadableStream({
      async pull(controller) {
        const chunk = await next().catch((error) => saved.then(() => Promise.reject(error)));
        sentBytes += chunk?.length ?? 0;
        if (!chunk || sentBytes >= length) await saved;
        if (chunk) controller.enqueue(chunk);
        else controller.close();
      },
      cancel: (reason) => {
        onClientLeft();
        this.ended.then(() => this.#reader.cancel(reason)).catch(ignore);
      },
    });
  }

  async #record(maxBytes: number): Promise<void> {
    const readChunk = pacedReads(this.#reader);
    while (this.#recorded.length <= maxBytes) {
      this.#unusedRead = readChunk();
      const { done, value } = await this.#unusedRead;
      if (this.#state !== "recording") return;
      if (done) return this.#finish("complete");
      // If this throws, the read stays unused, and so the client's stream fails at the same chunk.
      this.#recorded.append(toBytes(value));
      this.#unusedRead = undefined;
      this.#onProgress();
    }
    this.stop();
  }

  #finish(state: "complete" | "stopped"): void {
    if (this.#state !== "recording") return;
    this.#state = state;
    this.#end(state === "complete");
    this.#onProgress();
  }

  #progress(): Promise<void> {
    return new Promise((resolve) => {
      this.#onProgress = resolve;
    });
  }
}
