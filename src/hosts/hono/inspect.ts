import type { Context } from "hono";
import type { Inspectable } from "../../guard/identify.ts";
import type { Answer } from "../../guard/visit.ts";
import {
  type BodySource,
  bodySource,
  bodyWasUsed,
  lazyBody,
  type RequestBody,
  withBody,
} from "../../http/body.ts";
import { type Bytes, decodeUtf8 } from "../../support/bytes.ts";
import type { Platform } from "../platform.ts";
import { HonoPassage } from "./passage.ts";

/** The promises behind `c.req.json()` and its kin, by the `Request` method that made each. Only 4.8 keeps `json`. */
type BodyCache = Partial<Record<"arrayBuffer" | "text" | "blob" | "json" | "formData", Promise<BodyInit>>>;

const MAX_EAGER_BYTES = 64 * 1024;

export class InspectingPassage extends HonoPassage implements Inspectable<Context> {
  #bytes: Bytes | undefined;

  get request(): Request {
    return this.context.req.raw;
  }

  get platform(): Platform {
    return { env: this.context.env };
  }

  async openBody(): Promise<BodySource> {
    const { req } = this.context;
    if (!req.raw.bodyUsed) return bodySource(req.raw, this.platform);
    // Middleware further out has read it through Hono, which kept it.
    const cache = req.bodyCache as unknown as BodyCache;
    const kept = cache.arrayBuffer ?? cache.blob ?? cache.text ?? cache.json?.then(JSON.stringify);
    if (kept) return bodySource(new Response(await kept, { headers: req.raw.headers }), this.platform);
    // A parsed form is written out again under a new boundary, which the raw request's header does not name.
    if (cache.formData) return bodySource(new Response(await cache.formData), this.platform);
    throw bodyWasUsed();
  }

  deferBody(read: () => Promise<Bytes>): void {
    const { req } = this.context;
    req.raw = withBody(req.raw, lazyBody(read));
    this.#fillCache("arrayBuffer", async () => new Uint8Array(await read()).buffer);
  }

  setBody({ bytes, contentType }: RequestBody, putBack: BodySource["putBack"]): void {
    const { req } = this.context;
    this.#bytes = bytes;
    if (putBack) putBack(bytes);
    else req.raw = withBody(req.raw, bytes);
    // Hono makes the other forms from the one that it finds, by way of a stream, so JSON gets the text that it will want.
    const text = /^[^;]*json/i.test(contentType) && bytes.length <= MAX_EAGER_BYTES && decodeUtf8(bytes);
    if (text && text[0] !== "\uFEFF") (req.bodyCache as unknown as BodyCache).text ??= Promise.resolve(text);
    else this.#fillCache("arrayBuffer", async () => new Uint8Array(bytes).buffer);
  }

  /** With its cache filled, Hono leaves `raw` unread. The entry is made only if somebody asks for it. */
  #fillCache(form: "arrayBuffer", read: () => Promise<ArrayBuffer>): void {
    const { req } = this.context;
    if (form in req.bodyCache) return;
    let entry: Promise<ArrayBuffer> | undefined;
    const get = (): Promise<ArrayBuffer> => {
      entry ??= read();
      return entry;
    };
    const set = (value: Promise<ArrayBuffer>): void => {
      entry = value;
    };
    Object.defineProperty(req.bodyCache, form, { get, set, enumerable: true, configurable: true });
    if ("formData" in req.bodyCache) return;
    // Up to 4.13, Hono makes a form from its cache without the Content-Type, and so cannot parse it.
    const formData = async (): Promise<FormData> =>
      new Response(await get(), { headers: req.raw.headers }).formData();
    req.formData = formData;
  }

  override runHandler(): Promise<Answer> {
    const { req } = this.context;
    // A `key` or `fingerprint` function may have used the copy up.
    if (this.#bytes && req.raw.bodyUsed) req.raw = withBody(req.raw, this.#bytes);
    return super.runHandler();
  }
}
