import type { Check } from "../../limits/algorithms/algorithm.ts";
import type { BackendCall } from "../backend.ts";
import { CLOCK } from "./clock.lua.ts";
import type { RunScript } from "./connection.ts";
import { REFUNDS } from "./counters.lua.ts";
import { decodeDone } from "./replies.ts";

export function encodeRefund({ algorithm, windowMs, cost }: Check): string {
  return `${algorithm} ${windowMs} ${cost}`;
}

/**
 * KEYS   the counters
 * ARGV   3 when the cost was charged ("" for the latest charges), then "algorithm window cost" for each
 * Reply  "done"
 *
 * It is not safe to run twice.
 */
const REFUND = `${CLOCK}${REFUNDS}
refundAll(KEYS, 4, tonumber(ARGV[3]))
return { "done" }`;

export async function refund(
  run: RunScript,
  checks: readonly Check[],
  chargedAt: number | undefined,
  call: BackendCall,
): Promise<void> {
  const keys = checks.map((check) => check.key);
  await run(REFUND, keys, [chargedAt ?? "", ...checks.map(encodeRefund)], call, decodeDone);
}

const RESET = `
redis.call("DEL", KEYS[1])
return { "done" }`;

export async function reset(run: RunScript, key: string, call: BackendCall): Promise<void> {
  await run(RESET, [key], [], call, decodeDone);
}
