/** Which requests go wrong, and how. The server acts on what is chosen here. */
import { type Duration, toMs } from "../../src/support/duration.ts";
import {
  checkNames,
  invalid,
  isObject,
  oneOf,
  optionalFunction,
  wholeNumber,
} from "../../src/support/options.ts";
import type { Command } from "./engines/engine.ts";

export interface FaultScope {
  /** How many requests to affect. Default: all, until the fault is removed. */
  times?: number;
  /** Picks requests by their commands, which are as the client sent them, case included. Default: all. */
  when?: (commands: string[][]) => boolean;
}

export type Fault = FaultScope &
  (
    | {
        /** Waits, then applies the commands, even if the caller has hung up, and replies. */
        kind: "delay";
        ms: Duration;
      }
    | {
        /** Never applies the commands, and never answers. */
        kind: "hang";
      }
    | {
        /** Answers without applying the commands. */
        kind: "fail";
        /** Default: 500. */
        status?: number;
        /** Default: a JSON `{ error }`. */
        body?: string;
      }
    | {
        /** Applies the commands, then destroys the socket with no reply. */
        kind: "drop";
      }
  );

export type Effect =
  { kind: "delay"; ms: number } | { kind: "fail"; status: number; body: string } | { kind: "hang" | "drop" };

export interface Faults {
  inject(fault: Fault): () => void;
  /** The effect of the oldest fault that wants this request, which uses up one of its `times`. */
  take(commands: readonly Command[]): Effect | undefined;
  clear(): void;
}

const OWN_OPTIONS = { delay: ["ms"], hang: [], fail: ["status", "body"], drop: [] };
const DEFAULT_BODY = JSON.stringify({ error: "ERR injected failure" });

function toEffect(fault: Fault): Effect {
  if (!isObject(fault)) invalid("a fault", "an object", fault);
  const kind = oneOf("a fault's kind", fault.kind ?? "", ["delay", "hang", "fail", "drop"]);
  checkNames(`a ${kind} fault`, fault, ["kind", "times", "when", ...OWN_OPTIONS[kind]]);
  if (fault.kind === "delay") return { kind: "delay", ms: toMs("ms", fault.ms, 0) };
  if (fault.kind !== "fail") return { kind: fault.kind };
  const { status = 500, body = DEFAULT_BODY } = fault;
  if (typeof body !== "string") invalid("body", "a string", body);
  return { kind: "fail", status: wholeNumber("status", status, 200, 599), body };
}

export function createFaults(): Faults {
  const active = new Set<{ effect: Effect; left: number; when: FaultScope["when"] }>();
  return {
    inject(fault) {
      const entry = {
        effect: toEffect(fault),
        left: fault.times === undefined ? Infinity : wholeNumber("times", fault.times),
        when: optionalFunction("when", fault.when),
      };
      active.add(entry);
      return () => void active.delete(entry);
    },
    take(commands) {
      for (const entry of active) {
        if (entry.when && !entry.when(commands.map((command) => command.map(String)))) continue;
        if (--entry.left === 0) active.delete(entry);
        return entry.effect;
      }
      return undefined;
    },
    clear: () => active.clear(),
  };
}
