import { isObject } from "../support/options.ts";

const keys = /* @__PURE__ */ new WeakMap<object, string | undefined>();

/** The idempotency key of the call that gave this response or error, with which to try it again later. */
export function idempotencyKeyOf(responseOrError: unknown): string | undefined {
  return keys.get(responseOrError as object);
}

export function noteKey<Ending>(ending: Ending, key: string | undefined): Ending {
  // One signal's reason can end many calls. Then it has no key, rather than another payment's.
  if (isObject(ending)) keys.set(ending, keys.has(ending) && keys.get(ending) !== key ? undefined : key);
  return ending;
}

export function randomKey(): string {
  // Browsers keep `randomUUID` from pages that are not served securely.
  return crypto.randomUUID?.() ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
}
