import type { BackendCall } from "../stores/backend.ts";
import { createCaller } from "../stores/resilience/caller.ts";
import type { JobStore } from "./store.ts";

/** Gives a backend across a network its deadline, resends and breaker. Every operation may be resent. */
export function createJobStore(backend: JobStore<BackendCall>, timeoutMs: number): JobStore {
  const call = createCaller(timeoutMs);

  return {
    prefix: backend.prefix,
    now: backend.now,
    enqueue: (queue, job, scope) => call("repeatable", scope, (sent) => backend.enqueue(queue, job, sent)),
    claim: (queue, request, scope) =>
      call("repeatable", scope, (sent) => backend.claim(queue, request, sent)),
    renew: (queue, attempt, leaseMs, scope) =>
      call("lease", scope, (sent) => backend.renew(queue, attempt, leaseMs, sent)),
    settle: (queue, attempt, outcome, scope) =>
      call("save", scope, (sent) => backend.settle(queue, attempt, outcome, sent)),
    inspect: (queue, id, scope) => call("repeatable", scope, (sent) => backend.inspect(queue, id, sent)),
    counts: (queue, scope) => call("repeatable", scope, (sent) => backend.counts(queue, sent)),
    listDead: (queue, offset, limit, scope) =>
      call("repeatable", scope, (sent) => backend.listDead(queue, offset, limit, sent)),
    redrive: (queue, id, token, scope) =>
      call("repeatable", scope, (sent) => backend.redrive(queue, id, token, sent)),
  };
}
