import { fingerprintRequest } from "../../src/idempotency/fingerprint.ts";
import * as released from "../../test/fingerprint/released.ts";
import { isTooSlowForReleased, JSON_TYPE, MIB, REQUEST, SHAPES } from "../../test/fingerprint/shapes.ts";
import { figure, interleaved, medianOf, table } from "../support/report.ts";

/** The CPU time of all the process's threads. Unlike the clock, it does not count what other programs do. */
function cpuNowMs() {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}

/** Returns the CPU time that `work` takes, and the longest that a timer is kept waiting by it. */
async function measure(work) {
  const now = () => ({ clockMs: performance.now(), cpuMs: cpuNowMs() });
  const start = now();
  let last = start;
  let stallMs = 0;
  function onTurn() {
    const turn = now();
    // The clock also counts other programs, and CPU time also counts other threads, so the lower is nearer the truth.
    stallMs = Math.max(stallMs, Math.min(turn.clockMs - last.clockMs, turn.cpuMs - last.cpuMs));
    last = turn;
  }
  const watcher = setInterval(onTurn, 1);
  await work();
  clearInterval(watcher);
  onTurn();
  return { cpuMs: last.cpuMs - start.cpuMs, stallMs };
}

/** Returns the median cost of each piece of work. */
async function compare(title, works, rounds) {
  const results = await interleaved(title, works, rounds, measure);
  return [...results.values()].map((runs) => ({
    cpuMs: medianOf(runs, "cpuMs"),
    stallMs: medianOf(runs, "stallMs"),
  }));
}

async function largeBodies(rounds) {
  const ones = `[${"1,".repeat(5 * MIB)}1]`;
  const [parse] = await compare("JSON.parse", [() => JSON.parse(ones)], rounds);
  const rows = [];
  for (const shape of SHAPES) {
    const [smallBody, largeBody] = [shape.make(MIB), shape.make(10 * MIB)];
    const works = [
      () => fingerprintRequest(REQUEST, smallBody),
      () => fingerprintRequest(REQUEST, largeBody),
    ];
    if (!isTooSlowForReleased(shape)) works.push(() => released.fingerprintRequest(REQUEST, smallBody));
    const [small, large, reference] = await compare(shape.name, works, rounds);
    rows.push([
      shape.name,
      figure(large.cpuMs),
      figure(large.cpuMs / small.cpuMs, 1),
      figure(large.stallMs / parse.stallMs, 2),
      figure(small.cpuMs / reference?.cpuMs, 2),
    ]);
  }
  table(
    `Fingerprinting a large body (JSON.parse stalls for ${figure(parse.stallMs)} ms on 10 MiB of [1,1,...])`,
    [
      "Shape",
      "CPU at 10 MiB, ms",
      "10 MiB / 1 MiB",
      "Longest stall / JSON.parse",
      "CPU / reference, at 1 MiB",
    ],
    rows,
  );
}

async function smallBodies(rounds) {
  const CALLS = 10_000;
  const text = (contentType, body) => ({ contentType, bytes: new TextEncoder().encode(body) });
  const sized = (name, size) => SHAPES.find((shape) => shape.name === name).make(size);
  const bodies = {
    "No body": text("", ""),
    "JSON, 30 bytes": text(JSON_TYPE, '{"currency":"eur","amount":42}'),
    "JSON, 1 kB": sized("JSON: records", 1000),
    "Form, 100 bytes": sized("Form: sentences", 110),
    "Multipart, 1 kB": sized("Multipart: one binary file", 1000),
  };
  const rows = [];
  for (const [name, body] of Object.entries(bodies)) {
    const works = [fingerprintRequest, released.fingerprintRequest].map((fingerprint) => async () => {
      for (let call = 0; call < CALLS; call++) await fingerprint(REQUEST, body);
    });
    const [today, reference] = await compare(name, works, rounds);
    rows.push([name, figure((today.cpuMs * 1000) / CALLS, 1), figure(today.cpuMs / reference.cpuMs, 2)]);
  }
  table("Fingerprinting a small body", ["Body", "CPU, µs", "CPU / reference"], rows);
}

/** The reference is the plain algorithm that defines the digests, built on `JSON.parse` and strings. */
export async function fingerprint({ rounds }) {
  await smallBodies(rounds);
  await largeBodies(rounds);
}
