/** Puts the guard on a route, and reports the routes that it has missed. */
import type { FastifyInstance, FastifyRequest, RouteOptions } from "fastify";
import type { GuardSettings } from "../../src/guard/options.ts";
import { toIdempotency } from "../../src/idempotency/options.ts";
import { EdgewardError } from "../../src/support/errors.ts";
import { toList } from "../../src/support/options.ts";
import type { NodeGuard } from "../node-http/host.ts";
import { BodyTap, mayHaveKey, tapBytesFor } from "./body.ts";
import { destroyDroppedStreams } from "./head-stream.ts";
import { FastifyHost, type Observed } from "./host.ts";

/** The guard runs in the handler's place, and so after all of the route's hooks, whoever has added them. */
export function guardRoute(route: RouteOptions, guard: NodeGuard<FastifyRequest>): void {
  const { handler, onRequest = [], onError = [] } = route;
  const { idempotency, choosers } = guard.settings;
  const OBSERVED = Symbol("edgeward");
  const observedOf = (request: FastifyRequest & { [OBSERVED]?: Observed }): Observed => {
    request[OBSERVED] ??= {};
    return request[OBSERVED];
  };

  const guardedHandler: RouteOptions["handler"] = function (request, reply) {
    const run = (): unknown => handler.call(this, request, reply);
    const host = new FastifyHost(guard, { request, reply, observed: observedOf(request), handler: run });
    host.serve();
    return host.result;
  };
  route.handler = guardedHandler;
  route.onError = [
    (request, _reply, error, done) => {
      observedOf(request).error = error;
      done();
    },
    ...toList(onError),
  ];
  if (route.method === "HEAD") destroyDroppedStreams(route);
  if (!idempotency && !choosers?.idempotency) return;
  route.onRequest = [
    (request, _reply, done) => {
      const { raw } = request;
      // A function is asked only after the hooks, when the body has passed. Until then any request may have a key.
      if ((!idempotency || mayHaveKey(raw, idempotency)) && !raw.readableDidRead) {
        const maxBytes = idempotency?.upload.maxRequestBytes ?? tapBytesFor(request.routeOptions.bodyLimit);
        observedOf(request).tap = new BodyTap(raw, maxBytes);
      }
      done();
    },
    ...toList(onRequest),
  ];
}

/**
 * Fastify tells a plugin only of the routes that are added after it, and it is easy to leave out an `await`. Any other
 * route gives a warning, and fails a request that may have a key. The returned function marks a route as seen.
 */
export function reportUnseenRoutes(
  app: FastifyInstance,
  { idempotency: fixed, choosers, report }: GuardSettings<FastifyRequest>,
): (route: RouteOptions) => void {
  // A function may need what later hooks find out, so it is not asked here.
  const idempotency = choosers?.idempotency ? toIdempotency({}) : fixed;
  const SEEN = Symbol("edgeward");
  app.addHook("preHandler", (request, _reply, done) => {
    const { config, url } = request.routeOptions;
    if (request.is404 || SEEN in config || config.guard === false) return done();
    const message =
      `edgeward: the route ${url} was added before the guard, and is not guarded. Add it after ` +
      "await app.register(guard), or give it config: { guard: false }";
    if (idempotency && mayHaveKey(request.raw, idempotency))
      return done(new EdgewardError("invalid-option", message));
    report(
      { type: "warning", code: "callback-failed", topic: "unguarded-route", message, elapsedMs: 0 },
      request,
    );
    done();
  });
  return (route) => {
    route.config = Object.assign({ [SEEN]: true }, route.config);
  };
}
