import { ignore } from "../support/errors.ts";
import { createLink } from "./link.ts";
import { persist, RETRY_FOR_MS } from "./persist.ts";
import type { Admission, Store } from "./store.ts";

/** Makes a store whose calls can be slow, lost or unanswered safe to use: says which of them may be resent. */
export function remoteStore(backend: Store, timeoutMs: number): Store {
  const call = createLink(timeoutMs);

  const store: Store = {
    prefix: backend.prefix,
    home: backend.home,
    now: backend.now,

    admit(ticket, scope) {
      const { claim, checks, token } = ticket;
      const isRepeatable = claim && !checks.some((check) => check.countReplays);
      const send = (): Promise<Admission> => backend.admit(ticket, scope);
      if (!token) return call("once", scope, send);

      let isInDoubt = false;
      const admission = call(isRepeatable ? "repeatable" : "once", scope, send, () => {
        isInDoubt = true;
      });
      // A send whose fate is unknown may yet take a claim that nobody will run.
      const undo = (outcome?: Admission): void => {
        if (!isInDoubt || outcome?.verdict.kind === "admitted") return;
        scope.waitUntil(
          persist(scope, "release", claim ? RETRY_FOR_MS : 0, () => store.release(ticket, scope)),
        );
      };
      admission.then(undo, () => undo()).catch(ignore);
      return admission;
    },

    renew: (ticket, extraMs, scope) => call("lease", scope, () => backend.renew(ticket, extraMs, scope)),
    settle: (token, claim, attempt, payload, scope) =>
      call("save", scope, () => backend.settle(token, claim, attempt, payload, scope)),
    release: (ticket, scope) =>
      call(ticket.claim ? "save" : "lease", scope, () => backend.release(ticket, scope)),
    refund: (checks, chargedAt, scope) => call("once", scope, () => backend.refund(checks, chargedAt, scope)),
    reset: (key, scope) => call("once", scope, () => backend.reset(key, scope)),
    inspect: (key, resolution, scope) =>
      call(resolution ? "once" : "repeatable", scope, () => backend.inspect(key, resolution, scope)),
  };
  return store;
}
