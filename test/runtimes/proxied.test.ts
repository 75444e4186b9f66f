/** Each runtime's `fetch` decodes different encodings. Whatever it did, the client must be able to get the file. */
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { deflateSync, gunzipSync, gzipSync, inflateSync } from "node:zlib";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { launch, RUNTIMES } from "./launch.ts";
import { send } from "./support/http.ts";

const PACK = { gzip: gzipSync, deflate: deflateSync };
const UNPACK = { gzip: gunzipSync, deflate: inflateSync };
const FILES = {
  gzip: gzipSync("id,amount\n1,5\n"),
  pdf: Buffer.concat([Buffer.from("%PDF-1.7\n"), Buffer.alloc(300, 0xfe)]),
  // Its first two bytes are a valid zlib header.
  sql: Buffer.from("x^2 is the square of x"),
};

const upstream = createServer(({ url }, response) => {
  const [, type, encoding, framing] = url.split("/");
  const packed = PACK[encoding](FILES[type]);
  if (framing === "sized") response.setHeader("content-length", packed.length);
  response
    .writeHead(200, { "content-type": `application/${type}`, "content-encoding": encoding })
    .end(packed);
});
beforeAll(() => once(upstream.listen(0, "127.0.0.1"), "listening"));
afterAll(() => upstream.close());

describe.each(RUNTIMES)("on %s", (runtime) => {
  let server: Awaited<ReturnType<typeof launch>>;
  beforeAll(async () => {
    server = await launch(runtime, "test/runtimes/fixtures/proxy.ts");
  });
  afterAll(() => server.stop());

  test.each([
    ["gzip", "gzip", "chunked", "original"],
    ["gzip", "gzip", "sized", "original"],
    ["gzip", "gzip", "sized", "copy"],
    ["pdf", "deflate", "chunked", "original"],
    ["pdf", "deflate", "chunked", "copy"],
    ["pdf", "deflate", "sized", "original"],
    ["sql", "deflate", "chunked", "copy"],
  ])(
    "a %s file under %s, %s, has a true Content-Encoding in the %s",
    async (type, encoding, framing, path) => {
      const headers = {
        "idempotency-key": randomUUID(),
        "accept-encoding": encoding,
        "x-upstream": `http://127.0.0.1:${upstream.address().port}/${type}/${encoding}/${framing}`,
      };
      for (const replayed of [false, true]) {
        const answer = await send(`${server.url}/${path}`, { headers, body: "{}" });
        const file = UNPACK[answer.headers["content-encoding"]]?.(answer.bytes) ?? answer.bytes;
        expect([answer.replayed, file.toString("hex")]).toEqual([replayed, FILES[type].toString("hex")]);
      }
    },
  );
});
