/** The largest JSON request that is allowed by default, on a real Node server with a heap of 256 MB. */
import { afterAll, beforeAll, expect, it } from "vitest";
import { type Launched, launch } from "../runtimes/launch.ts";
import { send } from "../runtimes/support/http.ts";

const MIB = 2 ** 20;
let server: Launched;
beforeAll(async () => {
  const NODE_OPTIONS = "--max-old-space-size=256 --max-semi-space-size=16";
  server = await launch("node", "test/external/small-heap/app.ts", { NODE_OPTIONS });
});
afterAll(() => server.stop());

/** Exactly 10 MiB of items that all have one length. */
function fill(open, item, close) {
  const length = Math.floor((10 * MIB - 2) / (item(0).length + 1));
  return `${open}${Array.from({ length }, (_, index) => item(index))}${close}`.padEnd(10 * MIB);
}

it.each([
  ["numbers", () => fill("[", () => "1", "]")],
  ["small objects", () => fill("[", () => '{"b":1,"a":[]}', "]")],
  ["keys out of order", () => fill("{", (index) => `"${9_999_999 - index}":0`, "}")],
])("answers and replays 10 MiB of %s", async (name, makeBody) => {
  const headers = { "content-type": "application/json", "idempotency-key": name.replaceAll(" ", "-") };
  const body = makeBody();
  for (const replayed of [false, true]) {
    const answer = await send(server.url, { headers, body });
    expect(answer).toMatchObject({ status: 201, replayed, json: { byteLength: 10 * MIB } });
    // The limit that V8 reports includes 48 MiB for new objects.
    expect(answer.json.heapLimit).toBeLessThanOrEqual((256 + 48) * MIB);
  }
});
