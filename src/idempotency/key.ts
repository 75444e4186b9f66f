import type { Refusal } from "../http/problem.ts";
import { toText } from "../stores/keys.ts";

export const MAX_KEY_LENGTH = 255;

function invalidKey(fault: string): Refusal {
  return { code: "idempotency-key-invalid", status: 400, detail: `The idempotency key ${fault}.` };
}

/** Checks a key that came from anywhere. */
export function checkKey(value: unknown): string | Refusal {
  const key = toText(value);
  if (typeof key !== "string") return invalidKey("must be a string or a safe integer");
  if (key.length >= 1 && key.length <= MAX_KEY_LENGTH) return key;
  return invalidKey(`must have 1 to ${MAX_KEY_LENGTH} characters, and has ${key.length}`);
}

/** Reads a header's value, bare or as a structured-field String (RFC 9651). Both spell the same key. */
export function parseKey(value: string): string | Refusal {
  if (/[^ -~]/.test(value)) return invalidKey("must be printable ASCII");
  if (value[0] !== '"' || value.length > MAX_KEY_LENGTH * 2 + 2) return checkKey(value);
  if (/^"([^"\\]|\\["\\])*"$/.test(value)) return checkKey(JSON.parse(value));
  return invalidKey("opens with a quote, but is not a valid quoted string");
}
