/** The body of a request that may have a key, from the guard's first look at it until the application has it. */
import type { RequestBody } from "../http/body.ts";
import type { Refusal } from "../http/problem.ts";
import { Upload, type UploadSettings } from "../idempotency/upload.ts";
import type { Bytes } from "../support/bytes.ts";
import { EdgewardError } from "../support/errors.ts";
import type { Inspectable } from "./identify.ts";

export class KeyedBody<Context> {
  readonly #passage: Inspectable<Context>;
  #upload: Upload | undefined;
  #isDeferred = false;

  constructor(passage: Inspectable<Context>) {
    this.#passage = passage;
  }

  get refusal(): Refusal | undefined {
    return this.#upload?.refusal;
  }

  /** The body is large, and no callback has asked for it. */
  get isUnread(): boolean {
    return this.#isDeferred && !this.#upload?.isWanted;
  }

  get whole(): RequestBody {
    return this.#upload?.body as RequestBody;
  }

  /** Reads a small body. A large one is left until a callback, or `read`, asks for it. */
  async open(settings: UploadSettings, name: () => string): Promise<Refusal | undefined> {
    const passage = this.#passage;
    const source = await passage.openBody();
    const upload = new Upload(source, settings, { name, signal: () => passage.visit.signal });
    this.#upload = upload;
    await upload.readIfSmall();
    if (upload.body) passage.setBody(upload.body, source.putBack);
    if (upload.body || upload.refusal) return upload.refusal;
    this.#isDeferred = true;
    passage.deferBody(async (): Promise<Bytes> => {
      const refusal = await this.read();
      if (refusal) throw new EdgewardError(refusal.code, `edgeward: ${refusal.detail}`);
      return this.whole.bytes;
    });
    return undefined;
  }

  async read(): Promise<Refusal | undefined> {
    if (!this.#isDeferred) return this.refusal;
    const reading = (this.#upload as Upload).readRest();
    // Workers would drop the request at a disconnect, and its room with it.
    this.#passage.keepAlive(reading);
    await reading;
    return this.refusal;
  }

  /** Ends the guard's hold on a large body. */
  handOver(): void {
    if (!this.#isDeferred) return;
    this.#upload?.release();
    if (this.#upload?.body) this.#passage.setBody(this.whole, undefined);
  }
}
