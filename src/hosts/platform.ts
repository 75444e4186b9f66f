import { isObject } from "../support/options.ts";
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
  remoteAddr?: { hostname?: string; transport?: string };
}

/** 240.0.0.0/4, from which no real client connects. */
const PSEUDO_IPV4 = /^2(4\d|5[0-5])\./;

/** Under Cloudflare's Pseudo IPv4 setting, an IPv6 client is given a made-up address, and its own moves aside. */
function cloudflareAddress(headers: Headers): string | undefined {
  const address = headers.get("cf-connecting-ip") ?? undefined;
  return address && PSEUDO_IPV4.test(address) ? (headers.get("cf-connecting-ipv6") ?? address) : address;
}

/** The address that the platform itself vouches for. */
export function peerAddress(request: Request, { address, env }: Platform): string | undefined {
  if (address != null) return address;
  // A server with sockets is not Workers, whatever its globals suggest, even if this socket has no address.
  // On Workers `env` holds the app's bindings, and each member of a service binding is a function.
  const { incoming, remoteAddr } = (env ?? {}) as ServerBindings;
  if (isObject(incoming?.socket)) return incoming.socket.remoteAddress;
  if (typeof (remoteAddr?.hostname ?? remoteAddr?.transport) === "string") return remoteAddr?.hostname;
  // Cloudflare sets these headers. Anywhere else, a client could have made them up.
  return onWorkers() ? cloudflareAddress(request.headers) : undefined;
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
