import { ignore } from "../support/errors.ts";
import type { CallScope } from "./call-scope.ts";
import { createLink } from "./link.ts";
import { persist, RETRY_FOR_MS } from "./persist.ts";
import { type Admission, isPermit, type Store, type Ticket } from "./store.ts";

/** Makes a store whose calls can be slow, lost or unanswered safe to use: says which of them may be resent. */
export function remoteStore(backend: Store, timeoutMs: number): Store {
  const call = createLink(timeoutMs);

  /** A claim that is found was charged for, and that charge would turn the outage into a 429. */
  async function withdraw(ticket: Ticket, scope: CallScope): Promise<void> {
    const forMs = ticket.claim ? RETRY_FOR_MS : 0;
    const chargedAt = await persist(scope, "release", forMs, () => store.release(ticket, scope));
    // A dry run over its limit is admitted without a charge.
    const charged = ticket.checks.filter((check) => !isPermit(check) && !check.dryRun);
    if (chargedAt !== undefined && charged.length > 0)
      await persist(scope, "refund", 0, () => store.refund(charged, chargedAt, scope));
  }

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
        if (isInDoubt && outcome?.verdict.kind !== "admitted") scope.waitUntil(withdraw(ticket, scope));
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
