/** The body of a request with a key, which has to be held whole before the request can be admitted. */
import { type BodySource, declaredLength, type RequestBody } from "../http/body.ts";
import type { Refusal } from "../http/problem.ts";
import { ByteBuffer } from "../support/byte-buffer.ts";
import { onePerProcess } from "../support/copies.ts";
import { startCountdown } from "../support/countdown.ts";
import { EdgewardError, ignore } from "../support/errors.ts";
import { nextTurn } from "../support/runtime.ts";
import { ROOM_LEASE_MS, type Room, type UploadBounds, UploadBudget } from "./upload-budget.ts";

/** A body up to this size is read at once, and needs no room in the budget. */
export const SMALL_BODY_BYTES = 64 * 1024;

export interface UploadSettings extends UploadBounds {
  maxRequestBytes: number;
  idleMs: number;
}

/** The request that is uploading. */
export interface Uploader {
  openBody(): Promise<BodySource>;
  /** The user or address whose share of the budget the body takes. */
  name(): string;
  signal(): AbortSignal;
  /** Keeps the request alive until the returned function is called. */
  keepAlive(): () => void;
}

const STALLED: Refusal = {
  code: "timeout",
  status: 504,
  detail: "The request's body stopped arriving, so the request was not run.",
  retryAfterMs: 1000,
};

const NO_ROOM: Refusal = {
  code: "overloaded",
  status: 503,
  detail: "Too many large uploads are in progress, so the request was not run.",
  retryAfterMs: 5000,
};

const budget = /* @__PURE__ */ onePerProcess("uploads", () => new UploadBudget());

export class Upload {
  /** Set once the body is known to be too large or too slow, or has found no room. */
  refusal: Refusal | undefined;
  /** Set once the whole body has been read. */
  body: RequestBody | undefined;
  readonly #settings: UploadSettings;
  readonly #uploader: Uploader;
  #source: BodySource | undefined;
  #declaredBytes = 0;
  #contentType = "";
  #received = new ByteBuffer();
  /** Set once somebody has asked for a large body. */
  #readingRest: Promise<void> | undefined;
  #room: Room | undefined;
  #renewal: ReturnType<typeof setInterval> | undefined;
  #isHandedOver = false;

  constructor(settings: UploadSettings, uploader: Uploader) {
    this.#settings = settings;
    this.#uploader = uploader;
  }

  /** The body is large, and nobody has asked for it yet. */
  get isUnread(): boolean {
    return !!this.#source && !this.body && !this.refusal && !this.#readingRest;
  }

  /**
   * Reads a small body. A large one is left until a callback, or `read`, asks for it. If its length is not declared,
   * its first part has been read by then.
   */
  async open(): Promise<void> {
    const source = await this.#uploader.openBody();
    this.#source = source;
    // Deno closes a request's headers once it is answered, which a 504 can do in mid-upload.
    this.#declaredBytes = declaredLength(source.headers);
    this.#contentType = source.headers.get("content-type") ?? "";
    if (this.#declaredBytes > this.#settings.maxRequestBytes) return this.#refuseAsTooLarge();
    if (!(this.#declaredBytes > SMALL_BODY_BYTES)) {
      const waiting = this.#readUpTo(source, SMALL_BODY_BYTES);
      if (waiting) await waiting;
    }
    if (this.body) return source.restore(this.body);
    if (this.refusal) return;
    source.defer(async () => {
      const body = await this.read();
      if ("code" in body) throw new EdgewardError(body.code, `edgeward: ${body.detail}`);
      return body.bytes;
    });
  }

  /** Returns the whole of an opened body. A large one waits for room first. */
  async read(): Promise<RequestBody | Refusal> {
    // Workers would drop the request at a disconnect, and its room with it.
    if (this.isUnread) this.#readingRest = this.#readRest().finally(this.#uploader.keepAlive());
    if (this.#readingRest) await this.#readingRest;
    return this.refusal ?? (this.body as RequestBody);
  }

  /** For a body that is not needed after all. If it was opened and has no declared length, only reading it tells its size. */
  async checkSize(): Promise<Refusal | undefined> {
    if (this.isUnread && !(this.#declaredBytes > SMALL_BODY_BYTES)) await this.read();
    return this.refusal;
  }

  /** Ends the guard's hold. From here the body is the application's to keep or drop. */
  handOver(): void {
    this.#isHandedOver = true;
    this.#freeRoom();
    if (this.body) this.#source?.restore(this.body);
  }

  #freeRoom(): void {
    clearInterval(this.#renewal);
    this.#room?.release();
    this.#room = undefined;
  }

  async #readRest(): Promise<void> {
    const isDeclared = this.#declaredBytes > this.#received.length;
    const bytes = isDeclared ? this.#declaredBytes : this.#settings.maxRequestBytes;
    const startBytes = this.#received.bytes.buffer.byteLength;
    const need = { user: this.#uploader.name(), bytes, startBytes, bounds: this.#settings };
    const room = await budget.reserve(need, this.#uploader.signal());
    if (!room) return this.#refuse(NO_ROOM);
    this.#room = room;
    this.#renewal = setInterval(room.renew, ROOM_LEASE_MS / 4);
    try {
      if (isDeclared) this.#received.growTo(bytes);
      await this.#readUpTo(this.#source as BodySource, Infinity);
    } finally {
      if (this.#isHandedOver || !this.body) this.#freeRoom();
    }
  }

  /** Returns a promise only if it has to wait for the client. */
  #readUpTo(source: BodySource, stopAfterBytes: number): Promise<void> | void {
    const take = (chunk: Uint8Array): boolean => {
      if (this.refusal) return false;
      if (this.#received.length + chunk.length > this.#settings.maxRequestBytes) this.#refuseAsTooLarge();
      else this.#received.append(chunk);
      return !this.refusal && this.#received.length <= stopAfterBytes;
    };
    const reading = source.read(take);
    if (typeof reading === "boolean") return this.#keepIfWhole(source, reading);
    return this.#unlessStalled(reading).then((hasEnded) => this.#keepIfWhole(source, hasEnded));
  }

  #keepIfWhole(source: BodySource, hasEnded: boolean): void {
    if (!hasEnded || this.refusal) return;
    if (source.wasCutShort(this.#received.length))
      throw new EdgewardError("request-incomplete", "edgeward: the upload broke off");
    this.body = { bytes: this.#received.bytes, contentType: this.#contentType };
  }

  /** An upload stalls when nothing arrives for `idleMs` or, while others wait for its room, next to nothing. */
  #unlessStalled(reading: Promise<boolean>): Promise<boolean> {
    return new Promise((resolve, reject) => {
      let isReading = true;
      let stopCountdown = ignore;
      const watch = (sizeBefore: number): void => {
        stopCountdown = startCountdown(this.#settings.idleMs, () => {
          const leastBytes = this.#room && budget.isWaitingFor(this.#uploader.name()) ? SMALL_BODY_BYTES : 1;
          if (this.#received.length - sizeBefore >= leastBytes) return watch(this.#received.length);
          this.#refuse(STALLED);
          resolve(false);
        });
      };
      const stop = (): void => {
        isReading = false;
        stopCountdown();
      };
      // Most bodies came with their headers, and are read before they need a timer.
      nextTurn(() => isReading && watch(this.#received.length));
      reading.then(stop, stop);
      reading.then(resolve, reject);
    });
  }

  #refuseAsTooLarge(): void {
    const detail = `The body is over ${this.#settings.maxRequestBytes} bytes.`;
    this.#refuse({ code: "request-too-large", status: 413, detail });
  }

  #refuse(refusal: Refusal): void {
    this.refusal = refusal;
    this.#received = new ByteBuffer();
  }
}
