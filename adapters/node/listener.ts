import type { IncomingMessage, ServerResponse } from "node:http";
import { getRequestListener, RequestError } from "@hono/node-server";
import { SHORTCUTS, type Shortcuts } from "../../src/http/shortcuts.ts";
import { EdgewardError } from "../../src/support/errors.ts";
import { type App, toFetch } from "../shared/app.ts";
import { PendingWork } from "../shared/pending.ts";
import { type Incoming, shortcuts } from "./shortcuts.ts";

/** The app's `env`. */
export interface NodeBindings {
  incoming: IncomingMessage;
  outgoing: ServerResponse;
}

export interface RequestListener {
  (incoming: IncomingMessage, outgoing: ServerResponse): Promise<void>;
  /** Resolves once work that outlived its response has been saved. Await it after closing your server. */
  drain(): Promise<void>;
}

/** `body` is what an Express parser leaves. */
type ParsedMessage = Incoming & { body?: unknown };

/** Puts back a body that a parser in front of us has read, where that can be done faithfully. */
function restoreBody(incoming: ParsedMessage): void {
  const { body, headers } = incoming;
  // A string is the text itself, unless it came out shorter than it was sent: then it has lost its quotes.
  const isText = typeof body === "string" && !(Buffer.byteLength(body) < Number(headers["content-length"]));
  if (Buffer.isBuffer(body)) incoming.rawBody = body;
  else if (body !== undefined && !isText && /[/+]json/i.test(headers["content-type"] ?? ""))
    incoming.rawBody = Buffer.from(JSON.stringify(body));
  else if (typeof body === "string") incoming.rawBody = Buffer.from(body);
  else
    throw new EdgewardError(
      "body-used",
      "edgeward: a body parser has read this request. Mount requestListener before it",
    );
}

/** Gives a listener for `node:http`, which is also Express middleware. */
export function requestListener(app: App<NodeBindings>): RequestListener {
  const fetch = toFetch(app, (_request, { incoming }) => incoming.socket.remoteAddress);
  const pending = new PendingWork();
  const listener = getRequestListener(
    (request, bindings) => {
      const env = bindings as NodeBindings & { [SHORTCUTS]: Shortcuts };
      env[SHORTCUTS] = shortcuts;
      const incoming: ParsedMessage = env.incoming;
      if (incoming.readableDidRead && !Buffer.isBuffer(incoming.rawBody)) restoreBody(incoming);
      return fetch(request, env, pending);
    },
    {
      // Without this, an error that the app does not catch would be a 500 with no trace anywhere.
      errorHandler(error) {
        const isBadRequest = error instanceof RequestError;
        if (!isBadRequest) console.error(error);
        return new Response(null, { status: isBadRequest ? 400 : 500 });
      },
    },
  );
  return Object.assign(listener, { drain: () => pending.drain() });
}
