/**
 * Node's own `close` cuts off a response that is written but not yet sent, and serves a busy keep-alive
 * connection for as long as its client likes.
 */
import type { Server, ServerResponse } from "node:http";
import { Server as NetServer, type Socket } from "node:net";
import { Server as TlsServer } from "node:tls";
import { invalid } from "../../src/support/options.ts";

/**
 * Call it as soon as the server is made. The function that it gives stops listening, ends each connection after
 * the response in hand, and resolves once all have ended.
 */
export function gracefulClose(server: Server): () => Promise<void> {
  if (!(server instanceof NetServer)) invalid("server", "a node:http or node:https server", server);
  /** Each open connection, with its latest response until that is sent. */
  const connections = new Map<Socket, ServerResponse | undefined>();
  let closing: Promise<void> | undefined;

  function windDown(response: ServerResponse | undefined, socket: Socket): void {
    if (!response) socket.destroySoon();
    // Closing with a part of the request unread would reset the connection, and cut the response off.
    else if (!response.headersSent && response.req.complete) response.setHeader("Connection", "close");
  }

  function note(socket: Socket, response?: ServerResponse): void {
    if (!connections.has(socket)) socket.once("close", () => connections.delete(socket));
    connections.set(socket, response);
    if (closing) windDown(response, socket);
  }

  server.on(server instanceof TlsServer ? "secureConnection" : "connection", note);
  server.prependListener("request", (request, response) => {
    const { socket } = request;
    const onDone = (): void => {
      if (connections.get(socket) === response) note(socket);
    };
    note(socket, response);
    response.on("close", () => (request.complete ? onDone() : request.once("end", onDone)));
  });

  async function close(): Promise<void> {
    connections.forEach(windDown);
    await new Promise((resolve) => NetServer.prototype.close.call(server, resolve));
    // With no connection left to cut off, this only stops the server's timer.
    server.close();
  }

  return () => {
    closing ??= close();
    return closing;
  };
}
