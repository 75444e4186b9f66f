/** The third step: run what is mounted inside, and find out what became of it. */
import type { Frame } from "./frame.ts";
import { discardLate, type HandlerOutcome, type Outcome, responseOf } from "./outcome.ts";

export async function run<Context>(frame: Frame<Context>): Promise<Outcome> {
  const { runningFrames } = frame.shared;
  runningFrames.push(frame);
  const own = await frame.host.run();
  runningFrames.splice(runningFrames.indexOf(frame), 1);
  return frame.inner ? combine(own, frame.inner, frame.host.context) : own;
}

/**
 * A middleware inside has refused or timed out. Is that this request's outcome too?
 *
 * The user's code lies between the two. It may pass the inner response on, as it is or copied, compressed or
 * reworded. Or it may be a handler that does its work all the same, and answers for itself. The status is all that
 * survives the first and differs in the second, so here, and nowhere else, two statuses are compared.
 */
function combine(
  own: HandlerOutcome,
  { outcome: inner, context: innerContext }: NonNullable<Frame<unknown>["inner"]>,
  context: unknown,
): Outcome {
  const isPassedOn = own.kind === "response" && own.response.status === responseOf(inner)?.status;
  if (inner.kind === "refused") return isPassedOn ? { kind: "refused", response: own.response } : own;

  // In one chain of middleware, the late work is the only handler, whatever has been made of its 504.
  if (isPassedOn || own.kind !== "response" || innerContext === context) return { ...inner, sent: own };
  discardLate(inner);
  return own;
}
