/** What happened inside a middleware. Each one learns it from the next, and tells the one around it. */
import { ignore } from "../support/errors.ts";

/** How a handler ended, as its host saw it. `error` is set if the framework caught one. */
export type HandlerOutcome =
  | { kind: "response"; response: Response; error?: unknown }
  | { kind: "threw"; error: unknown }
  /** It ended with no response, or the framework dropped it. `warning` says why, if the user can do something. */
  | { kind: "lost"; error?: unknown; warning?: string | undefined };

/** One of our middleware answered, and the handler did not run. */
export interface Refused {
  kind: "refused";
  response: Response;
}

/** A deadline has passed. The client gets `sent`, while the work goes on and ends as `late`, which never rejects. */
export interface TimedOut {
  kind: "timed-out";
  sent: HandlerOutcome;
  late: Promise<Outcome>;
}

export type Outcome = HandlerOutcome | Refused | TimedOut;

export function threw(error: unknown): Outcome {
  return { kind: "threw", error };
}

/** The part of an outcome that goes to the client. */
export function sentOf(outcome: Outcome): HandlerOutcome | Refused {
  return outcome.kind === "timed-out" ? outcome.sent : outcome;
}

export function responseOf(outcome: Outcome): Response | undefined {
  const sent = sentOf(outcome);
  return "response" in sent ? sent.response : undefined;
}

/** Frees the response of work that has timed out, once it is clear that nobody will read it. */
export function discardLate({ late }: TimedOut): void {
  late.then((outcome) => responseOf(outcome)?.body?.cancel()).catch(ignore);
}
