/** What happened inside a middleware. Each one learns it from those inside it, and tells those around it. */

/** How a handler ended, as its host saw it. `error` is set if the framework caught one. */
export type HandlerOutcome =
  | { kind: "response"; response: Response; error?: unknown }
  | { kind: "threw"; error: unknown }
  /** It gave no response. */
  | { kind: "unanswered"; error?: unknown }
  /** It may have given one, which the framework has dropped. `warning` says why. */
  | { kind: "lost"; warning: string; error?: unknown };

/** One of our middleware stopped the request, and the handler did not run. The client gets `sent`. */
export interface Refused {
  kind: "refused";
  sent: HandlerOutcome;
}

/** A deadline has passed. The client gets `sent`, while the work goes on and ends as `late`, which never rejects. */
export interface TimedOut {
  kind: "timed-out";
  sent: HandlerOutcome;
  late: Promise<Outcome>;
}

export type Outcome = HandlerOutcome | Refused | TimedOut;

export function threw(error: unknown): HandlerOutcome {
  return { kind: "threw", error };
}

/** The part of an outcome that goes to the client. */
export function sentOf(outcome: Outcome): HandlerOutcome {
  return "sent" in outcome ? outcome.sent : outcome;
}

export function responseOf(outcome: Outcome): Response | undefined {
  const sent = sentOf(outcome);
  return sent.kind === "response" ? sent.response : undefined;
}
