/** Fingerprints one shape at 10 MiB, and prints the result and the most memory that was in use meanwhile. */
import { fingerprintRequest } from "../../src/idempotency/fingerprint.ts";
import { MIB, REQUEST, SHAPES } from "./shapes.ts";

function bytesInUse() {
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return heapUsed + arrayBuffers;
}

const body = SHAPES.find(({ name }) => name === process.argv[2]).make(10 * MIB);
globalThis.gc();
const before = bytesInUse();
let peak = before;
let watcher = setImmediate(function onTurn() {
  peak = Math.max(peak, bytesInUse());
  watcher = setImmediate(onTurn);
});
const fingerprint = await fingerprintRequest(REQUEST, body);
clearImmediate(watcher);
console.log(JSON.stringify({ fingerprint, bodiesOfMemory: (peak - before) / body.bytes.length }));
