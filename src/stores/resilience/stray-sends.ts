/**
 * A send whose reply never came may still reach the store, and take a claim, a permit or a charge that nobody will
 * use. Left there, those would turn a short outage into a 409 or a 429 for the retry.
 */
import { type Check, isPermit } from "../../limits/algorithms/algorithm.ts";
import { ignore } from "../../support/errors.ts";
import type { BackendCall, StoreBackend } from "../backend.ts";
import type { CallScope } from "../call-scope.ts";
import type { AdmitResult, Store, Ticket } from "../store.ts";
import { persist, RETRY_FOR_MS } from "./retry.ts";

interface Admitting {
  store: Store;
  backend: StoreBackend;
  ticket: Ticket;
  scope: CallScope;
}

/** Sends one or more times, and calls `onDoubt` if a send may be applied without its reply being the one returned. */
type MakeCall = (
  send: (call: BackendCall) => Promise<AdmitResult>,
  onDoubt: () => void,
) => Promise<AdmitResult>;

/** Admits a ticket. If that leaves a send in doubt, what the send may have taken is given back in the background. */
export function admitOrUndo(admitting: Admitting, makeCall: MakeCall): Promise<AdmitResult> {
  const { backend, ticket, scope } = admitting;
  const hasAnythingToUndo = !ticket.peek && (ticket.token || ticket.refundIfLate);
  if (!hasAnythingToUndo) return makeCall((call) => backend.admit(ticket, call), ignore);

  const replies: Promise<AdmitResult>[] = [];
  const send = (call: BackendCall): Promise<AdmitResult> => {
    const reply = backend.admit(ticket, call);
    replies.push(reply);
    return reply;
  };
  let isInDoubt = false;
  const result = makeCall(send, () => {
    isInDoubt = true;
  });
  const afterwards = (answer?: AdmitResult): void => {
    if (isInDoubt && answer?.verdict.kind !== "admitted") scope.waitUntil(undo(admitting, replies, answer));
  };
  // Attached at once, so that the undo starts before the caller goes on, and a failure is never unhandled.
  result.then(afterwards, () => afterwards()).catch(ignore);
  return result;
}

/** The checks that an admission is sure to have charged. A dry run over its limit is admitted without a charge. */
function surelyCharged({ checks }: Ticket): Check[] {
  return checks.filter((check) => !isPermit(check) && !check.dryRun && check.cost > 0);
}

async function undo(
  { store, ticket, scope }: Admitting,
  replies: Promise<AdmitResult>[],
  answer: AdmitResult | undefined,
): Promise<void> {
  const lateReplies = Promise.all(replies.map((reply) => reply.catch(ignore)));
  // The other sends will almost surely find the result too, which is worth waiting to see.
  if (
    answer?.verdict.kind === "finished" &&
    (await lateReplies).every((late) => late?.verdict.kind === "finished")
  )
    return;

  const refund = surelyCharged(ticket);
  // If the claim reached the store, its limits were charged too, and its release refunds them.
  const release = (): Promise<unknown> => store.release({ ...ticket, refund }, scope);
  const released = ticket.token && persist(scope, "release", ticket.claim ? RETRY_FOR_MS : 0, release);
  if (!ticket.claim && ticket.refundIfLate && refund.length > 0) {
    // Without a claim nothing records the charge, so only the late reply can tell that it was made.
    const [late] = await lateReplies;
    if (late?.verdict.kind === "admitted")
      await persist(scope, "refund", 0, () => store.refund(refund, late.at, scope));
  }
  await released;
}
