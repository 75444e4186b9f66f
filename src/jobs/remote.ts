import { createLink } from "../stores/resilience/caller.ts";
import type { JobStore } from "./store.ts";

/** Gives a job store across a network its deadline, resends and breaker. Every operation may be resent. */
export function remoteJobStore(backend: JobStore, timeoutMs: number): JobStore {
  const call = createLink(timeoutMs);

  return {
    prefix: backend.prefix,
    now: backend.now,
    enqueue: (queue, job, scope) => call("repeatable", scope, (scope) => backend.enqueue(queue, job, scope)),
    claim: (queue, request, scope) =>
      call("repeatable", scope, (scope) => backend.claim(queue, request, scope)),
    renew: (queue, attempt, leaseMs, scope) =>
      call("lease", scope, (scope) => backend.renew(queue, attempt, leaseMs, scope)),
    settle: (queue, attempt, outcome, scope) =>
      call("save", scope, (scope) => backend.settle(queue, attempt, outcome, scope)),
    inspect: (queue, id, scope) => call("repeatable", scope, (scope) => backend.inspect(queue, id, scope)),
    counts: (queue, scope) => call("repeatable", scope, (scope) => backend.counts(queue, scope)),
    listDead: (queue, offset, limit, scope) =>
      call("repeatable", scope, (scope) => backend.listDead(queue, offset, limit, scope)),
    redrive: (queue, id, token, scope) =>
      call("repeatable", scope, (scope) => backend.redrive(queue, id, token, scope)),
  };
}
