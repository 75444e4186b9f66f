/** Fingerprints at full size, each in a process with a small heap. */
import { hash } from "node:crypto";
import { expect, it } from "vitest";
import * as released from "../fingerprint/released.ts";
import { isTooSlowForReleased, MIB, REQUEST, SHAPES } from "../fingerprint/shapes.ts";
import { run } from "../runtimes/support/child.ts";

/** Buffers lie outside the heap, so they need a bound of their own. It counts those that await collection too. */
const MAX_BODIES_OF_MEMORY = 8;

/** The reference cannot finish this one. A number with such an exponent is hashed as it was written. */
const asWritten = ({ bytes }) => `1.${hash("sha256", `POST /upload [] json ${Buffer.from(bytes)}`)}`;

it.each(SHAPES)("10 MiB of $name fits a 256 MB heap, and keeps its fingerprint", async (shape) => {
  const node = [process.execPath, "--max-old-space-size=256", "--expose-gc", "--import", "tsx"];
  const child = run([...node, "test/fingerprint/small-heap.ts", shape.name]);
  expect(await child.exited, child.output()).toBe(0);
  const { fingerprint, bodiesOfMemory } = JSON.parse(child.output());
  expect(bodiesOfMemory).toBeLessThan(MAX_BODIES_OF_MEMORY);
  const body = shape.make(10 * MIB);
  const expected = isTooSlowForReleased(shape)
    ? asWritten(body)
    : await released.fingerprintRequest(REQUEST, body);
  expect(fingerprint).toBe(expected);
});
