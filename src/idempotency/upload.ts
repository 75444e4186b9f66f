/** The body of a request with a key, which has to be held whole before the request can be admitted. */
import { type BodySource, concat, declaredLength, type RequestBody } from "../http/body.ts";
import type { Refusal } from "../http/problem.ts";
import { startCountdown } from "../support/countdown.ts";
import { EdgewardError } from "../support/errors.ts";
import { RESERVATION_MS, type Room, type UploadBounds, UploadBudget } from "./upload-budget.ts";

/** A body up to this size is read at once, and needs no room in the budget. */
const SMALL_BODY_BYTES = 64 * 1024;

export interface UploadSettings extends UploadBounds {
  maxRequestBytes: number;
  idleMs: number;
}

/** The request that is uploading. */
export interface Uploader {
  /** The user or address whose share of the budget the body takes. */
  name(): string;
  signal(): AbortSignal;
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

const budget = /* @__PURE__ */ new UploadBudget();

export class Upload {
  /** Set once the body is known to be too large or too slow, or has found no room. */
  refusal: Refusal | undefined;
  /** Set once the whole body has been read. */
  body: RequestBody | undefined;
  readonly #source: BodySource;
  readonly #settings: UploadSettings;
  readonly #uploader: Uploader;
  readonly #declaredBytes: number;
  readonly #contentType: string;
  #chunks: Uint8Array[] = [];
  #size = 0;
  #rest: Promise<void> | undefined;
  #room: Room | undefined;
  #renewal: ReturnType<typeof setInterval> | undefined;
  #isReleased = false;

  constructor(source: BodySource, settings: UploadSettings, uploader: Uploader) {
    this.#source = source;
    this.#settings = settings;
    this.#uploader = uploader;
    // Deno closes a request's headers once it is answered, which a 504 can do in mid-upload.
    this.#declaredBytes = declaredLength(source.headers);
    this.#contentType = source.headers.get("content-type") ?? "";
  }

  /** Whether `readRest` has been called. */
  get isWanted(): boolean {
    return this.#rest !== undefined;
  }

  /** Reads a small body. Of a large one it reads nothing or, if its length is not declared, the first part. */
  async readIfSmall(): Promise<void> {
    const declared = this.#declaredBytes;
    if (declared > this.#settings.maxRequestBytes) this.#refuseAsTooLarge();
    else if (!(declared > SMALL_BODY_BYTES)) await this.#readUpTo(SMALL_BODY_BYTES);
  }

  /** Waits for room and reads a large body. Afterwards either `body` or `refusal` is set. */
  readRest(): Promise<void> {
    this.#rest ??= this.#reserveAndRead();
    return this.#rest;
  }

  /** Gives the room back. From here the body is the application's to hold or drop. */
  release(): void {
    this.#isReleased = true;
    clearInterval(this.#renewal);
    this.#room?.release();
    this.#room = undefined;
  }

  async #reserveAndRead(): Promise<void> {
    if (this.body || this.refusal) return;
    const declared = this.#declaredBytes;
    const bytes = declared > this.#size ? declared : this.#settings.maxRequestBytes;
    const room = await budget.reserve(this.#uploader.name(), bytes, this.#settings, this.#uploader.signal());
    if (!room) return this.#refuse(NO_ROOM);
    this.#room = room;
    this.#renewal = setInterval(room.renew, RESERVATION_MS / 4);
    try {
      await this.#readUpTo(Infinity);
    } finally {
      if (this.#isReleased || !this.body) this.release();
    }
  }

  async #readUpTo(stopAfterBytes: number): Promise<void> {
    const take = (chunk: Uint8Array): boolean => {
      if (this.refusal) return false;
      if (chunk.length > 0) this.#chunks.push(chunk);
      this.#size += chunk.length;
      if (this.#size > this.#settings.maxRequestBytes) this.#refuseAsTooLarge();
      return !this.refusal && this.#size <= stopAfterBytes;
    };
    const hasEnded = await this.#unlessStalled(this.#source.read(take));
    if (!hasEnded || this.refusal) return;
    if (this.#source.wasCutShort(this.#size))
      throw new EdgewardError("request-incomplete", "edgeward: the upload broke off");
    this.body = { bytes: concat(this.#chunks, this.#size), contentType: this.#contentType };
    this.#chunks = [];
  }

  /** An upload stalls when nothing arrives for `idleMs` or, while others wait for its room, next to nothing. */
  #unlessStalled(reading: Promise<boolean>): Promise<boolean> {
    return new Promise((resolve, reject) => {
      let stopCountdown: () => void;
      const watch = (sizeBefore: number): void => {
        stopCountdown = startCountdown(this.#settings.idleMs, () => {
          const leastBytes = this.#room && budget.hasWaiters ? SMALL_BODY_BYTES : 1;
          if (this.#size - sizeBefore >= leastBytes) return watch(this.#size);
          this.#refuse(STALLED);
          resolve(false);
        });
      };
      watch(this.#size);
      reading.then(
        (hasEnded) => {
          stopCountdown();
          resolve(hasEnded);
        },
        (error) => {
          stopCountdown();
          reject(error);
        },
      );
    });
  }

  #refuseAsTooLarge(): void {
    const detail = `The body is over ${this.#settings.maxRequestBytes} bytes.`;
    this.#refuse({ code: "request-too-large", status: 413, detail });
  }

  #refuse(refusal: Refusal): void {
    this.refusal = refusal;
    this.#chunks = [];
  }
}
