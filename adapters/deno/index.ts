import { type App, toFetch } from "../shared/app.ts";
import { PendingWork } from "../shared/pending.ts";
import {
  type ServeOptions,
  type Server,
  type Signals,
  toClose,
  toServeSettings,
  urlOf,
} from "../shared/server.ts";
import { type Cron, driveQueue } from "./drains.ts";

export type { App, ServeOptions, Server };

interface Address {
  hostname: string;
  port: number;
}

/** The app's `env`. */
export interface DenoBindings {
  remoteAddr: Address;
}

/** As much of Deno as is used here, so that the package builds without its types. */
declare const Deno: {
  build: { os: string };
  cron?: Cron;
  serve(
    options: Address & { onListen(): void },
    handler: (request: Request, info: DenoBindings) => Response | Promise<Response>,
  ): { addr: Address; shutdown(): Promise<void> };
  addSignalListener(signal: string, listener: () => void): void;
  removeSignalListener(signal: string, listener: () => void): void;
  exit(code: number): never;
};

const signals: Signals = {
  listen(listener) {
    const names = Deno.build.os === "windows" ? ["SIGINT"] : ["SIGINT", "SIGTERM"];
    for (const name of names) Deno.addSignalListener(name, listener);
    return () => {
      for (const name of names) Deno.removeSignalListener(name, listener);
    };
  },
  exit: (code) => Deno.exit(code),
};

/** Serves an app with `Deno.serve`, on Deno Deploy or anywhere else. */
export async function serve(app: App<DenoBindings>, options: ServeOptions = {}): Promise<Server> {
  const settings = toServeSettings(options);
  const { hostname, port } = settings;
  const fetch = toFetch(app, (_request, { remoteAddr }) => remoteAddr.hostname);
  const pending = new PendingWork();
  // A cron has to be registered before the server starts.
  const drivers = settings.queues.map((queue) => driveQueue(queue, Deno.cron));
  const stopDrivers = (): Promise<unknown> => Promise.all(drivers.map((stop) => stop()));
  let server: ReturnType<typeof Deno.serve>;
  try {
    server = Deno.serve(
      { hostname, port, onListen() {} },
      // The address is copied, since `info` throws once the request has been answered.
      (request, info) => fetch(request, { remoteAddr: info.remoteAddr }, pending),
    );
  } catch (error) {
    await stopDrivers();
    throw error;
  }

  async function finish(): Promise<void> {
    await Promise.all([server.shutdown(), stopDrivers()]);
    await pending.drain();
  }

  // There is no `cutOff`: once `shutdown` has begun, aborting the server is an uncaught error.
  const close = toClose(settings, { finish }, signals);
  return { url: urlOf(hostname, server.addr.port), close };
}
