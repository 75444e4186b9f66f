/**
 * Runs Lua by its hash, and sends the source only when Redis asks for it. A call that met NOSCRIPT or a
 * refused flag has not run, so it is always safe to send again.
 */
import { encodeUtf8, toHex } from "../../support/bytes.ts";
import { transferAllowanceMs } from "../../support/countdown.ts";
import { type CallScope, outOfCalls, StoreError } from "../call-scope.ts";
import type { Command, Reply, Transport } from "./drivers/http.ts";
import { describeFailure, describeScriptFailure } from "./failures.ts";

/** Without this, Upstash locks the whole database for each script. Stock Redis refuses the line. */
export const KEY_LOCKING = "#!lua flags=allow-key-locking\n";
export const KEY_LOCKING_REFUSED = /shebang|near '#'/;

/** By hash, with the source, with the source but no flag, and once more for a flush in between. */
const MAX_ROUNDS = 4;

export interface ScriptCall {
  script: string;
  /** The number of keys, the keys and the arguments. */
  operands: Command;
  /** What the call is known to send and receive. */
  bytes: number;
  /** The most that its reply can hold besides. */
  maxReplyBytes: number;
  scope: CallScope;
  resolve(result: unknown): void;
  reject(error: StoreError): void;
}

/** Gives a function that sends calls in one pipeline and settles each of them. It never rejects. */
export function createScriptRunner(transport: Transport): (calls: ScriptCall[]) => Promise<void> {
  // Hashes and not promises of them: on Workers, a request must not wait on another's promise.
  let flavour = { header: KEY_LOCKING, hashes: new Map<string, string>() };

  /** Gives the calls that have to be sent again. */
  async function sendRound(calls: ScriptCall[], withSource: boolean): Promise<ScriptCall[]> {
    const { header, hashes } = flavour;
    const loaded = new Set<string>();
    const commands: Command[] = [];
    for (const { script, operands } of calls) {
      if (!hashes.has(script))
        hashes.set(script, toHex(await crypto.subtle.digest("SHA-1", encodeUtf8(header + script))));
      // A pipeline runs in order, so one EVAL serves the calls after it.
      if (withSource && !loaded.has(script)) {
        loaded.add(script);
        commands.push(["EVAL", header + script, ...operands]);
      } else {
        commands.push(["EVALSHA", hashes.get(script) as string, ...operands]);
      }
    }
    const bytes = calls.reduce((sum, call) => sum + call.bytes, 0);
    const isLarge = transferAllowanceMs(bytes) > 0;
    for (const { scope } of calls) {
      if (!scope.progress) continue;
      scope.progress.pipeline ??= commands;
      // A second round means that Redis has just answered, so the first round's time is not held against it.
      if (withSource || isLarge) scope.progress.restartDeadline(bytes);
    }
    const replies = await transport(commands, calls[0]?.scope.post, bytes);
    return calls.filter((call, index) => {
      const { result, error } = replies[index] as Reply;
      if (!error) call.resolve(result);
      else if (/^(ERR )?NOSCRIPT/.test(error)) return true;
      else if (!header || !KEY_LOCKING_REFUSED.test(error)) call.reject(describeScriptFailure(String(error)));
      else {
        if (flavour.header) flavour = { header: "", hashes: new Map() };
        return true;
      }
      return false;
    });
  }

  return async function send(calls: ScriptCall[]): Promise<void> {
    let pending = calls;
    try {
      for (let round = 1; pending.length > 0; round++) {
        if (round > MAX_ROUNDS)
          throw new StoreError("rejected", "Redis does not keep the scripts that it is sent");
        // Only calls on Workers have a finite budget, and those travel alone.
        if (pending.some(({ scope }) => --scope.budget.callsLeft < 0)) throw outOfCalls();
        pending = await sendRound(pending, round > 1);
      }
    } catch (error) {
      const failure = describeFailure(error);
      if (failure.isTooLarge && pending.length > 1) {
        // Nothing was applied, and each half may well be small enough.
        const half = Math.ceil(pending.length / 2);
        await Promise.all([send(pending.slice(0, half)), send(pending.slice(half))]);
      } else {
        for (const call of pending) call.reject(failure);
      }
    }
  };
}
