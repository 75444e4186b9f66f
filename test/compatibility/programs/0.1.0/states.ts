/** Switches over the other public unions: states, reasons, and the choices that a program may keep in a table. */
import type { Dialect, PolicyDecision, RecordReport, WindowPolicy } from "edgeward";
import type { Jitter, StopReason } from "edgeward/async";
import type { RetryError } from "edgeward/client";
import type { JobRefusedError, JobState, JobStatus } from "edgeward/jobs";
import type { EngineChoice, EngineName } from "edgeward/testing";
import { unreachable } from "./exhaustive.js";

export function hasEnded({ state }: JobStatus): boolean {
  switch (state) {
    case "queued":
    case "running":
      return false;
    case "done":
    case "dead":
      return true;
    default:
      return unreachable(state);
  }
}

export function needsAttention({ state }: RecordReport): boolean {
  switch (state) {
    case "running":
    case "finished":
      return false;
    case "abandoned":
    case "unreadable":
      return true;
    default:
      return unreachable(state);
  }
}

export function isShared({ scope }: PolicyDecision): boolean {
  switch (scope) {
    case "user":
      return false;
    case "ip":
    case "global":
      return true;
    default:
      return unreachable(scope);
  }
}

export function mayTryLater({ reason }: RetryError): boolean {
  switch (reason) {
    case "attempts":
    case "time":
    case "retry-after":
    case "budget":
      return true;
    case "unsafe":
      return false;
    default:
      return unreachable(reason);
  }
}

// A record has to have exactly the union's members as its keys, so each of these is exhaustive too.
export const jobColours: Record<JobState, string> = {
  queued: "grey",
  running: "blue",
  done: "green",
  dead: "red",
};
export const stops: Record<StopReason, number> = {
  attempts: 0,
  time: 0,
  "retry-after": 0,
  budget: 0,
  unsafe: 0,
};
export const dialects: Record<Dialect, boolean> = {
  legacy: true,
  "draft-6": false,
  "draft-8": false,
  "draft-12": true,
};
export const jitters: Record<Jitter, number> = { full: 0, equal: 0, decorrelated: 0, additive: 0, none: 0 };
export const algorithms: Record<NonNullable<WindowPolicy["algorithm"]>, number> = {
  sliding: 0,
  bucket: 0,
  fixed: 0,
};
export const engines: Record<EngineName, number> = { "redis-server": 0, embedded: 0, external: 0 };
export const engineChoices: Record<EngineChoice, number> = { auto: 0, "redis-server": 0, embedded: 0 };
export const jobRefusals: Record<ConstructorParameters<typeof JobRefusedError>[0], number> = {
  "payload-too-large": 0,
  "too-many-jobs": 0,
  "queue-full": 0,
};
