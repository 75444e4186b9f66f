/** A request's idempotency key, and whose it is. */
import type { Refusal } from "../http/problem.ts";
import type { Keyed } from "../idempotency/claim.ts";
import { checkKey, parseKey } from "../idempotency/key.ts";
import type { Idempotency } from "../idempotency/options.ts";
import { ANONYMOUS, type Subject } from "../stores/keys.ts";
import type { GuardFrame } from "./options.ts";

const NO_USER: Refusal = {
  code: "idempotency-user-missing",
  status: 400,
  detail: "An idempotency key belongs to a user, and this request has none.",
};

/** `value` is the header's, or the `key` function's. Returns `undefined` for a request that has no key, and needs none. */
export function readKey<Context>(
  frame: GuardFrame<Context>,
  options: Idempotency<Context>,
  user: Subject | undefined,
  value: unknown,
): Omit<Keyed, "fingerprint"> | Refusal | undefined {
  const { header } = options;
  if (value === undefined || value === null) {
    const detail = `This request needs an idempotency key${options.key ? "" : ` in its ${header} header`}.`;
    return options.required ? { code: "idempotency-key-missing", status: 400, detail } : undefined;
  }
  if (!options.key && isRepeated(value as string)) {
    const message =
      `edgeward: a request sent its ${header} header more than once. The joined value is a key of its own, so a ` +
      "retry that sends the header once will run again. Find the client or proxy that repeats it";
    frame.emit({ type: "warning", code: "no-caller", topic: "repeated-key", message });
  }
  const key = options.key ? checkKey(value) : parseKey(value as string);
  if (typeof key !== "string") return key;
  const owner = user ?? (options.anonymous ? ANONYMOUS : undefined);
  if (!owner) return NO_USER;
  frame.shared.key = key;
  if (options.terms.findable) frame.shared.eventLabels = user ? { user: user.id, key } : { key };
  return { owner, key };
}

/** Servers join the values of a repeated header with commas. */
function isRepeated(value: string): boolean {
  if (!value.includes(",")) return false;
  const [first, ...others] = value.split(",").map((part) => part.trim());
  return others.every((other) => other === first);
}
