/** No stage of a fingerprint, such as a sort or one long token, forgets to give the event loop its turn. */
import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, it } from "vitest";
import { MIB, REQUEST, SHAPES } from "../fingerprint/shapes.ts";
import { isProductFile } from "../fuzz/product.ts";
import { startCounting } from "../fuzz/work.ts";

const SIZE = 2 * MIB;
/** A slice runs one or two million blocks of code, and a stage that never yielded would run several times as many. */
const MAX_WORK_PER_TURN = 2_500_000;

const takeWork = await startCounting(isProductFile);
const { fingerprintRequest } = await import("../../src/idempotency/fingerprint.ts");

it.each(SHAPES)("$name is fingerprinted in slices of bounded work", async ({ make }) => {
  let isDone = false;
  await takeWork();
  const fingerprint = fingerprintRequest(REQUEST, make(SIZE)).finally(() => {
    isDone = true;
  });
  const slices = [await takeWork()];
  while (!isDone) {
    await nextTurn();
    slices.push(await takeWork());
  }
  await fingerprint;
  expect(slices[0]).toBeGreaterThan(0);
  expect(Math.max(...slices)).toBeLessThan(MAX_WORK_PER_TURN);
});
