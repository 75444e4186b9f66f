import { onWorkers } from "../support/runtime.ts";

/** What the server knows that the request does not say. The adapters fill it in. */
export interface Platform<Env = unknown> {
  /** The address of the connection's other end. On Workers it defaults to `CF-Connecting-IP`. */
  address?: string | undefined;
  /** Keeps work alive after the response. On Workers, a result that comes after a 504 is lost without it. */
  waitUntil?: ((work: Promise<unknown>) => void) | undefined;
  env?: Env;
}

/** What Node's and Deno's servers give an app as its `env`. */
interface ServerBindings {
  incoming?: {
    socket?: { remoteAddress?: string };
    baseUrl?: string;
    aborted?: boolean;
    complete?: boolean;
    httpVersionMajor?: number;
  };
  remoteAddr?: { hostname?: string };
}

/** The address that the platform itself vouches for. */
export function peerAddress(request: Request, { address, env }: Platform): string | undefined {
  // Cloudflare sets this header. Anywhere else, a client could have made it up.
  if (onWorkers()) return address ?? request.headers.get("cf-connecting-ip") ?? undefined;
  const bindings = env as ServerBindings | undefined;
  return address ?? bindings?.incoming?.socket?.remoteAddress ?? bindings?.remoteAddr?.hostname;
}

/** The part of the path that Express takes off before an app that is mounted in it sees the URL. */
export function mountPath({ env }: Platform): string {
  return (env as ServerBindings | undefined)?.incoming?.baseUrl ?? "";
}

/** Whether the client left in mid-upload. Node can end the stream of such a body as if it were whole. */
export function hasBrokenOff({ env }: Platform): boolean {
  const incoming = (env as ServerBindings | undefined)?.incoming;
  // Under HTTP/2, a request that is aborted also counts as complete.
  return !!incoming?.aborted && (!incoming.complete || incoming.httpVersionMajor === 2);
}
