/** Payloads, progress and results travel as JSON, and `undefined` as no text at all. */
import { encodeUtf8 } from "../support/bytes.ts";
import { EdgewardError } from "../support/errors.ts";

/** Returns `undefined` if the JSON is larger than `maxBytes`, and throws if the value is not JSON data. */
export function toJson(name: string, value: unknown, maxBytes: number): string | undefined {
  let text: string | undefined;
  try {
    text = value === undefined ? "" : JSON.stringify(value);
  } catch {
    // The error is dropped, since it can quote the value.
  }
  if (text === undefined) throw new EdgewardError("not-json", `edgeward: a job's ${name} must be JSON data`);
  if (text.length > maxBytes) return undefined;
  return text.length * 3 <= maxBytes || encodeUtf8(text).length <= maxBytes ? text : undefined;
}

export function unreadable(): EdgewardError {
  return new EdgewardError("job-unreadable", "edgeward: the stored job is corrupt, or in a newer format");
}

export function fromJson(text: string): unknown {
  try {
    return text === "" ? undefined : JSON.parse(text);
  } catch {
    throw unreadable();
  }
}
