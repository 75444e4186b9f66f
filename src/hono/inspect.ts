import type { Context } from "hono";
import type { Inspectable } from "../guard/identify.ts";
import type { Answer } from "../guard/visit.ts";
import { bodyWasUsed, type RequestBody, readBody, withBody } from "../http/body.ts";
import type { Platform } from "../http/platform.ts";
import { type Bytes, decodeUtf8 } from "../support/bytes.ts";
import { HonoPassage } from "./passage.ts";

/** The promises behind `c.req.json()` and its kin, by the `Request` method that made each. Only 4.8 keeps `json`. */
type BodyCache = Partial<Record<"arrayBuffer" | "text" | "blob" | "json" | "formData", Promise<BodyInit>>>;

export class InspectingPassage extends HonoPassage implements Inspectable<Context> {
  #bytes: Bytes | undefined;

  get request(): Request {
    return this.context.req.raw;
  }

  get platform(): Platform {
    return { env: this.context.env };
  }

  async bufferBody(maxBytes: number): Promise<RequestBody | undefined> {
    const { req } = this.context;
    const cache = req.bodyCache as unknown as BodyCache;
    let source: Request | Response = req.raw;
    if (req.raw.bodyUsed) {
      // Middleware further out has read it through Hono, which kept it.
      const kept = cache.arrayBuffer ?? cache.blob ?? cache.text ?? cache.json?.then(JSON.stringify);
      // A parsed form is written out again under a new boundary, which the raw request's header does not name.
      if (!kept && cache.formData)
        return readBody(new Response(await cache.formData), maxBytes, this.platform);
      if (!kept) throw bodyWasUsed();
      source = new Response(await kept, { headers: req.raw.headers });
    }
    const body = await readBody(source, maxBytes, this.platform);
    if (!body) return undefined;
    this.#bytes = body.bytes;
    if (!body.isIntact) req.raw = withBody(req.raw, body.bytes);
    // With its cache filled, Hono leaves `raw` unread. It makes the other forms from the one that it finds,
    // by way of a stream, so JSON gets the text that it will want.
    const text = body.contentType.includes("json") && decodeUtf8(body.bytes);
    if (text && text[0] !== "\uFEFF") cache.text ??= Promise.resolve(text);
    else cache.arrayBuffer ??= Promise.resolve(new Uint8Array(body.bytes).buffer);
    // Up to 4.13, Hono makes a form from its cache without the Content-Type, and so cannot parse it.
    const formData = (): Promise<FormData> =>
      new Response(body.bytes, { headers: req.raw.headers }).formData();
    if (!text) req.formData = formData;
    return body;
  }

  override runHandler(): Promise<Answer> {
    const { req } = this.context;
    // A `key` or `fingerprint` function may have used the copy up.
    if (this.#bytes && req.raw.bodyUsed) req.raw = withBody(req.raw, this.#bytes);
    return super.runHandler();
  }
}
