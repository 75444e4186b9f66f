import { expect, it } from "vitest";
import { ByteBuffer } from "../../src/support/byte-buffer.ts";

it("holds bytes that arrive one by one in at most twice their size", () => {
  const buffer = new ByteBuffer();
  const sent = Uint8Array.from({ length: 100_000 }, (_, index) => index % 251);
  for (const byte of sent) buffer.append(Uint8Array.of(byte));
  expect(Buffer.compare(buffer.bytes, sent)).toBe(0);
  expect(buffer.bytes.buffer.byteLength).toBeLessThanOrEqual(2 * sent.length);
});

it.each([0, 2])("never writes into the memory around a first chunk of %i bytes", (size) => {
  const memory = Uint8Array.of(1, 2, 3, 4, 5);
  const buffer = new ByteBuffer();
  buffer.append(memory.subarray(1, 1 + size));
  buffer.append(Uint8Array.of(9));
  expect([[...buffer.bytes], [...memory]]).toEqual([
    [...memory.subarray(1, 1 + size), 9],
    [1, 2, 3, 4, 5],
  ]);
});
