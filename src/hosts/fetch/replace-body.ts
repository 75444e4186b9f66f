/** A Fetch body can be read once, and cannot be put back. These are the two ways to give a request another. */
import type { Bytes } from "../../support/bytes.ts";
import { withBody } from "../body.ts";

export type MakeBody = () => Bytes | ReadableStream<Uint8Array>;

const BODY_MEMBERS = ["body", "bodyUsed", "arrayBuffer", "blob", "bytes", "formData", "json", "text"];

/** A property that stands for the same one of another object. */
function forward(name: string, target: () => object): PropertyDescriptor {
  return {
    configurable: true,
    get() {
      const value = Reflect.get(target(), name);
      return typeof value === "function" ? value.bind(target()) : value;
    },
    set: (value) => void Reflect.set(target(), name, value),
  };
}

/** A new `Request`, which also has whatever members a server or a router has added to this one. */
export function copyOf<Req extends Request>(request: Req, makeBody: MakeBody): Req {
  const copy = withBody(request, makeBody());
  const common = Object.getPrototypeOf(copy);
  for (let holder = request; holder && holder !== common; holder = Object.getPrototypeOf(holder)) {
    for (const name of Object.getOwnPropertyNames(holder)) {
      if (name in copy) continue;
      const member = forward(name, () => request);
      Object.defineProperty(copy, name, member);
    }
  }
  return copy as Req;
}

/**
 * Covers the request's own body with another, until the returned function is called. What bypasses the request's
 * properties, as `fetch(request)` does, still gets its own.
 */
export function lendBody(request: Request, makeBody: MakeBody): () => void {
  let lent: Response | undefined;
  const holder = (): Response => {
    lent ??= new Response(makeBody(), { headers: request.headers });
    return lent;
  };
  const members: PropertyDescriptorMap = {
    ...Object.fromEntries(BODY_MEMBERS.map((name) => [name, forward(name, holder)])),
    bodyUsed: { configurable: true, get: () => lent?.bodyUsed ?? false },
    clone: { configurable: true, writable: true, value: () => copyOf(request, makeBody) },
  };
  const covered = Object.getOwnPropertyDescriptors(request) as PropertyDescriptorMap;
  Object.defineProperties(request, members);

  return () => {
    for (const name in members) {
      if (covered[name]) Object.defineProperty(request, name, covered[name]);
      else Reflect.deleteProperty(request, name);
    }
  };
}

export function hasLentBody(request: Request): boolean {
  return Object.hasOwn(request, "bodyUsed");
}
