import { ignore } from "../../support/errors.ts";
import type { CallScope } from "../call-scope.ts";
import { GLOBAL, subjectKey, subjectOfKey } from "../keys.ts";
import { type Admission, type Check, isPermit, type Store, type Ticket } from "../store.ts";
import type { CallTarget } from "./breaker.ts";
import { type CallOptions, createLink } from "./caller.ts";
import { persist, RETRY_FOR_MS } from "./retry.ts";

/** The checks that an admission is sure to have charged. A dry run over its limit is admitted without a charge. */
function surelyCharged({ checks }: Ticket): Check[] {
  return checks.filter((check) => !isPermit(check) && !check.dryRun && check.cost > 0);
}

/** Makes a store whose calls can be slow, lost or unanswered safe to use: says which of them may be resent. */
export function remoteStore(backend: Store, timeoutMs: number): Store {
  const call = createLink(timeoutMs);

  function targetOf({ claim, checks }: Pick<Ticket, "claim" | "checks">): CallTarget {
    const everyone = subjectKey(backend.prefix, GLOBAL);
    const key = claim?.key ?? (checks.find((check) => !check.key.startsWith(everyone)) ?? checks[0])?.key;
    return { key, caller: key && subjectOfKey(key) };
  }

  const aboutKey = (key: string): CallOptions => ({ target: () => ({ key, caller: subjectOfKey(key) }) });
  const about = (ticket: Pick<Ticket, "claim" | "checks">): CallOptions => ({
    target: () => targetOf(ticket),
  });

  /** If the claim reached the store, its limits were charged too. Refund them, or the retry would get a 429. */
  async function withdraw(ticket: Ticket, scope: CallScope): Promise<void> {
    const refund = surelyCharged(ticket);
    const forMs = ticket.claim ? RETRY_FOR_MS : 0;
    const chargedAt = await persist(scope, "release", forMs, () =>
      store.release({ ...ticket, refund }, scope),
    );
    if (chargedAt !== undefined && refund.length > 0)
      await persist(scope, "refund", 0, () => store.refund(refund, chargedAt, scope));
  }

  /** Without a claim nothing records the charge, so only the late reply can tell that it was made. */
  async function refundLateCharge(
    ticket: Ticket,
    reply: Promise<Admission>,
    scope: CallScope,
  ): Promise<void> {
    const late = await reply.catch(ignore);
    const refund = surelyCharged(ticket);
    if (late?.verdict.kind === "admitted" && refund.length > 0)
      await persist(scope, "refund", 0, () => store.refund(refund, late.at, scope));
  }

  /** A send whose fate is unknown may yet take a claim, a permit or a charge that nobody will use. */
  async function undoStraySends(
    ticket: Ticket,
    replies: Promise<Admission>[],
    answer: Admission | undefined,
    scope: CallScope,
  ): Promise<void> {
    if (answer?.verdict.kind === "finished") {
      // The other sends will almost surely find the result too, which is worth waiting to see.
      const others = await Promise.all(replies.map((reply) => reply.catch(ignore)));
      if (others.every((other) => other?.verdict.kind === "finished")) return;
    }
    await Promise.all([
      ticket.token && withdraw(ticket, scope),
      !ticket.claim &&
        ticket.refundIfLate &&
        refundLateCharge(ticket, replies[0] as Promise<Admission>, scope),
    ]);
  }

  const store: Store = {
    prefix: backend.prefix,
    home: backend.home,
    now: backend.now,

    admit(ticket, scope) {
      const { claim, checks, token, peek } = ticket;
      const kind = claim && !checks.some((check) => check.countReplays) ? "repeatable" : "once";
      if (peek || !(token || ticket.refundIfLate))
        return call(kind, scope, (scope) => backend.admit(ticket, scope), about(ticket));

      const replies: Promise<Admission>[] = [];
      const send = (scope: CallScope): Promise<Admission> => {
        const reply = backend.admit(ticket, scope);
        replies.push(reply);
        return reply;
      };
      let isInDoubt = false;
      const admission = call(kind, scope, send, {
        target: () => targetOf(ticket),
        onDoubt() {
          isInDoubt = true;
        },
      });
      const afterwards = (answer?: Admission): void => {
        if (isInDoubt && answer?.verdict.kind !== "admitted")
          scope.waitUntil(undoStraySends(ticket, replies, answer, scope));
      };
      admission.then(afterwards, () => afterwards()).catch(ignore);
      return admission;
    },

    renew: (ticket, extraMs, scope) =>
      call("lease", scope, (scope) => backend.renew(ticket, extraMs, scope), about(ticket)),
    settle: (token, claim, attempt, payload, scope) =>
      call(
        "save",
        scope,
        (scope) => backend.settle(token, claim, attempt, payload, scope),
        aboutKey(claim.key),
      ),
    release: (ticket, scope) =>
      call(ticket.claim ? "save" : "lease", scope, (scope) => backend.release(ticket, scope), about(ticket)),
    refund: (checks, chargedAt, scope) =>
      call("once", scope, (scope) => backend.refund(checks, chargedAt, scope), about({ checks })),
    reset: (key, scope) => call("once", scope, (scope) => backend.reset(key, scope), aboutKey(key)),
    inspect: (key, resolution, scope) =>
      call(
        resolution ? "once" : "repeatable",
        scope,
        (scope) => backend.inspect(key, resolution, scope),
        aboutKey(key),
      ),
  };
  return store;
}
