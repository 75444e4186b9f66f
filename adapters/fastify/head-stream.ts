/**
 * The HEAD route that Fastify adds for a GET reads a Node stream to its end, and answers at once with no body. The guard
 * never sees that stream, so under `until: "body"` its writer would go on with no permit.
 */
import { finished, type Readable } from "node:stream";
import type { onSendHookHandler } from "fastify";
import { ignore } from "../../src/support/errors.ts";
import { Exchange } from "../node-http/exchange.ts";

/** Not `instanceof`, since packages bring their own copies of `Readable`. */
function isNodeStream(payload: unknown): payload is Readable {
  return typeof (payload as Partial<Readable> | undefined)?.destroy === "function";
}

/** Destroys the stream once the response has closed, if the request has a permit for its body. */
export const stopHeadStream: onSendHookHandler = (request, reply, payload, done) => {
  if (isNodeStream(payload)) {
    const { charges } = Exchange.of(request.raw, reply.raw).shared;
    if (charges.some(({ check }) => check.untilBody))
      finished(reply.raw, () => payload.on("error", ignore).destroy());
  }
  done();
};
