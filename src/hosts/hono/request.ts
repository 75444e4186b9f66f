/** The request of a Hono context, whose body may be in the raw request or already in Hono's cache. */
import type { Context, HonoRequest } from "hono";
import type { HostRequest } from "../../guard/host.ts";
import type { BodySource, RequestBody } from "../../http/body.ts";
import { type Bytes, decodeUtf8 } from "../../support/bytes.ts";
import { bodyReader, bodyWasUsed, lazyBody, withBody } from "../body.ts";
import { mountPath, peerAddress } from "../platform.ts";

/** The promises behind `c.req.json()` and its kin, by the `Request` method that made each. Only 4.8 keeps `json`. */
type BodyCache = Partial<Record<"arrayBuffer" | "text" | "blob" | "json" | "formData", Promise<BodyInit>>>;

const MAX_EAGER_BYTES = 64 * 1024;

export class HonoHostRequest implements HostRequest {
  readonly #c: Context;

  constructor(c: Context) {
    this.#c = c;
  }

  get method(): string {
    return this.#c.req.raw.method;
  }

  get url(): string {
    return this.#c.req.raw.url;
  }

  get headers(): Headers {
    return this.#c.req.raw.headers;
  }

  get peerAddress(): string | undefined {
    return peerAddress(this.#c.req.raw, { env: this.#c.env });
  }

  get mountPath(): string {
    return mountPath({ env: this.#c.env });
  }

  async openBody(): Promise<BodySource> {
    const { req, env } = this.#c;
    const { headers, read, wasCutShort, putBack } = bodyReader(
      req.raw.bodyUsed ? await cachedBody(req) : req.raw,
      { env },
    );
    let state: "untouched" | "deferred" | "restored" = "untouched";
    return {
      headers,
      read,
      wasCutShort,
      defer(readAll) {
        state = "deferred";
        req.raw = withBody(req.raw, lazyBody(readAll));
        cacheLazily(req, readAll);
      },
      restore(body) {
        if (state === "untouched" && putBack) putBack(body.bytes);
        else if (state !== "restored" || req.raw.bodyUsed) req.raw = withBody(req.raw, body.bytes);
        if (state !== "restored") cache(req, body);
        state = "restored";
      },
    };
  }
}

/** The body that middleware further out has read through Hono, which kept it. */
async function cachedBody(req: HonoRequest): Promise<Response> {
  const cache = req.bodyCache as unknown as BodyCache;
  const kept = cache.arrayBuffer ?? cache.blob ?? cache.text ?? cache.json?.then(JSON.stringify);
  if (kept) return new Response(await kept, { headers: req.raw.headers });
  // A parsed form is written out again under a new boundary, which the raw request's header does not name.
  if (cache.formData) return new Response(await cache.formData);
  throw bodyWasUsed();
}

/** With its cache filled, Hono leaves `raw` unread. */
function cache(req: HonoRequest, { bytes, contentType }: RequestBody): void {
  // Hono makes the other forms from the one that it finds, by way of a stream, so JSON gets the text that it will want.
  const text = /^[^;]*json/i.test(contentType) && bytes.length <= MAX_EAGER_BYTES && decodeUtf8(bytes);
  if (text && text[0] !== "\uFEFF") (req.bodyCache as unknown as BodyCache).text ??= Promise.resolve(text);
  else cacheLazily(req, async () => bytes);
}

/** Adds an entry to the cache that is made only if somebody asks for it. */
function cacheLazily(req: HonoRequest, read: () => Promise<Bytes>): void {
  if ("arrayBuffer" in req.bodyCache) return;
  let entry: Promise<ArrayBuffer> | undefined;
  const get = (): Promise<ArrayBuffer> => {
    entry ??= read().then((bytes) => new Uint8Array(bytes).buffer);
    return entry;
  };
  const set = (value: Promise<ArrayBuffer>): void => {
    entry = value;
  };
  Object.defineProperty(req.bodyCache, "arrayBuffer", { get, set, enumerable: true, configurable: true });
  if ("formData" in req.bodyCache) return;
  // Up to 4.13, Hono makes a form from its cache without the Content-Type, and so cannot parse it.
  const formData = async (): Promise<FormData> =>
    new Response(await get(), { headers: req.raw.headers }).formData();
  req.formData = formData;
}
