/** Fakes of what the platform adapters take and return. */
import type { IncomingMessage, ServerResponse } from "node:http";
import { type Worker, worker } from "edgeward/cloudflare";
import { type DenoBindings, type Server as DenoServer, serve as serveOnDeno } from "edgeward/deno";
import { type App, type NodeBindings, type RequestListener, type Server, serve } from "edgeward/node";
import { fakeQueue } from "./jobs.js";

export const nodeServer: Server = { url: "http://localhost", async close() {} };
export const denoServer: DenoServer = { url: "http://localhost", async close() {} };
export const denoBindings: DenoBindings = { remoteAddr: { hostname: "192.0.2.1", port: 1 } };
export const nodeBindings = (incoming: IncomingMessage, outgoing: ServerResponse): NodeBindings => ({
  incoming,
  outgoing,
});
export const listener: RequestListener = Object.assign(async () => {}, { async drain() {} });
export const fakeWorker: Worker<unknown> = { fetch: () => new Response() };

const nodeApp: App<NodeBindings> = (_request, { address, env }) => new Response(address ?? env?.incoming.url);
const fetchApp = { fetch: (_request: Request) => new Response() };

export async function startEverywhere(request: Request): Promise<Response> {
  await serve(nodeApp, { port: 0, drainTimeout: "1s", queues: [fakeQueue] });
  await serveOnDeno(fetchApp, { stopOnSignal: false, queues: [fakeQueue] });
  const deployed = worker(fetchApp, { queues: [fakeQueue], afterEnqueue: false, scheduled: { maxCalls: 9 } });
  await deployed.scheduled?.(null, {});
  return deployed.fetch(request, {}, { waitUntil() {}, passThroughOnException() {} });
}
