/**
 * The HEAD route that Fastify adds for a GET has an `onSend` hook that drops a Node stream: it passes `null` on, and reads
 * the stream to its end. The guard never sees that body, so under `until: "body"` its writer would go on with no permit.
 */
import type { Readable } from "node:stream";
import type { onSendHookHandler, RouteOptions } from "fastify";
import { ignore } from "../../src/support/errors.ts";
import { toList } from "../../src/support/options.ts";
import { Exchange } from "../node-http/exchange.ts";

/** A request's payload as the latest hook left it, if that is a stream. */
const streams = new WeakMap<object, Readable>();

/** Not `instanceof`, since packages bring their own copies of `Readable`. */
function isNodeStream(payload: unknown): payload is Readable {
  const stream = payload as Partial<Readable> | undefined;
  return typeof stream?.resume === "function" && typeof stream.destroy === "function";
}

const watchPayload: onSendHookHandler = (request, reply, payload, done) => {
  const dropped = payload === null && streams.get(request);
  if (dropped && Exchange.of(request.raw, reply.raw).shared.charges.some(({ check }) => check.untilBody))
    dropped.on("error", ignore).destroy();
  // To destroy a request that is being echoed would close its connection.
  if (isNodeStream(payload) && payload !== request.raw) streams.set(request, payload);
  else streams.delete(request);
  done();
};

/** It looks before and after every hook, since the user's and other plugins' may lie on either side of Fastify's. */
export function destroyDroppedStreams(route: RouteOptions): void {
  route.onSend = [watchPayload, ...toList(route.onSend ?? []).flatMap((hook) => [hook, watchPayload])];
}
