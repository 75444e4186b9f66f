import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import process from "node:process";
import type { JobWorker } from "../../src/jobs/work.ts";
import type { App } from "../shared/app.ts";
import {
  type ServeOptions,
  type Server,
  type Signals,
  toClose,
  toServeSettings,
  urlOf,
} from "../shared/server.ts";
import { gracefulClose } from "./graceful-close.ts";
import { type NodeBindings, type RequestListener, requestListener } from "./listener.ts";

export {
  type App,
  gracefulClose,
  type NodeBindings,
  type RequestListener,
  requestListener,
  type ServeOptions,
  type Server,
};

const signals: Signals = {
  listen(listener) {
    process.on("SIGINT", listener).on("SIGTERM", listener);
    return () => process.off("SIGINT", listener).off("SIGTERM", listener);
  },
  exit: (code) => process.exit(code),
};

/** Serves an app with `node:http`. */
export async function serve(app: App<NodeBindings>, options: ServeOptions = {}): Promise<Server> {
  const settings = toServeSettings(options);
  const listener = requestListener(app);
  const server = createServer(listener).listen(settings.port, settings.hostname);
  const closeServer = gracefulClose(server);
  await once(server, "listening");

  const workers: JobWorker[] = [];
  const stopWorkers = (): Promise<unknown> => Promise.all(workers.map((worker) => worker.stop()));
  try {
    for (const queue of settings.queues) workers.push(queue.work());
  } catch (error) {
    server.close();
    await stopWorkers();
    throw error;
  }

  async function finish(): Promise<void> {
    const jobs = stopWorkers();
    await closeServer();
    await Promise.all([listener.drain(), jobs]);
  }

  const close = toClose(settings, { finish, cutOff: () => server.closeAllConnections() }, signals);
  return { url: urlOf(settings.hostname, (server.address() as AddressInfo).port), close };
}
