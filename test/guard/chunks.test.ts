/** Request and response streams whose chunks are of an unusual kind or size. */
import { memoryStore } from "edgeward";
import { describe, expect, it } from "vitest";
import { guarded, outcome } from "../support/app.ts";

const keyed = (handler) => guarded({ store: memoryStore(), idempotency: true }, handler);
const echo = async (c) => c.text(await c.req.text());
const bufferOf = (text) => new TextEncoder().encode(text).buffer;

describe.each([
  ["strings", (text) => text],
  ["ArrayBuffers", bufferOf],
  ["DataViews", (text) => new DataView(bufferOf(`..${text}..`), 2, text.length)],
  ["Uint16Arrays", (text) => new Uint16Array(bufferOf(`..${text}..`), 2, text.length / 2)],
])("a stream of %s", (_name, toChunk) => {
  const stream = () => ReadableStream.from(["one ", "two ", "three!"].map(toChunk));

  it("is the same request as its bytes", async () => {
    const api = keyed(echo);
    expect(await (await api.post({ body: stream() })).text()).toBe("one two three!");
    expect(await outcome(api.post({ body: bufferOf("one two three!") }))).toBe("200 replayed");
  });

  it("is sent and replayed whole as a response", async () => {
    const api = keyed(() => new Response(stream()));
    for (let count = 0; count < 2; count++) expect(await (await api.post()).text()).toBe("one two three!");
    expect(api.runs).toBe(1);
  });
});

it("fails a response at a chunk that is not bytes, and does not store the rest as if it were whole", async () => {
  const api = keyed(() => new Response(ReadableStream.from(["one", 2, "three"])));
  await expect((await api.post()).text()).rejects.toThrow(TypeError);
  expect(await outcome(api.post())).toBe("410 idempotency-response-unavailable");
});

it.each([
  ["request", (body) => keyed(echo).post({ body })],
  ["response", (body) => keyed(() => new Response(body)).post()],
])("gives the event loop a turn every 256 reads of a %s in one-byte chunks", async (_name, send) => {
  const readsByTurn = [0];
  let left = 5000;
  const pull = (controller) => {
    if (readsByTurn[readsByTurn.length - 1]++ === 0) setImmediate(() => readsByTurn.push(0));
    if (left-- > 0) controller.enqueue(Uint8Array.of(97));
    else controller.close();
  };
  const response = await send(new ReadableStream({ pull }, { highWaterMark: 0 }));
  expect(await response.text()).toBe("a".repeat(5000));
  expect(Math.max(...readsByTurn)).toBeLessThanOrEqual(256);
});
