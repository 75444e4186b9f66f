/** Sends commands through the user's own `@upstash/redis` client. */
import { invalid } from "../../support/options.ts";
import { withSignal } from "../post.ts";
import type { Send } from "./transport.ts";

/**
 * The client's HTTP layer. Its pipeline takes no signal, parses replies as JSON, and loses the message of a
 * database that answers 200 with one error, so commands are sent from this level.
 */
interface Requester {
  request(request: { path: string[]; body: unknown; signal: AbortSignal }): Promise<unknown>;
  retry?: { attempts: number };
}

export function sendByClient(client: object): Send {
  const requester = (client as { client?: Requester }).client;
  if (!requester?.request) invalid("client", "an @upstash/redis client", typeof client);
  const resends = requester.retry?.attempts;
  if (resends)
    invalid("the client's retry", "false (retry: false), since a resent check is charged twice", resends);
  return (body, hangUpMs) =>
    withSignal(hangUpMs, (signal) => requester.request({ path: ["pipeline"], body, signal }));
}
