import { copyBody } from "./streams.ts";

/** A `"transient"` failure may pass. `"running"` means that the first request with this key has not ended yet. */
export type ResponseKind = "final" | "transient" | "running";

const TRANSIENT_STATUSES = [408, 429, 500, 502, 503, 504];
const FINAL_CODES = ["idempotency-outcome-unknown", "idempotency-record-unreadable"];
const MAX_PROBLEM_BYTES = 16_384;

async function problemCode(response: Response): Promise<string> {
  if (!/^application\/problem\+json/i.test(response.headers.get("content-type") ?? "")) return "";
  const text = await (await copyBody(response, MAX_PROBLEM_BYTES))?.text();
  try {
    return JSON.parse(text ?? "").code;
  } catch {
    return "";
  }
}

/** Tells whether sending the request again could give another answer. */
export async function classifyResponse(
  response: Response,
  isKeyed: boolean,
  retryAfterMs: number | undefined,
): Promise<ResponseKind> {
  const { status, headers } = response;
  if (headers.get("idempotent-replayed") === "true") return "final";
  if (status === 409 && isKeyed && retryAfterMs !== undefined) return "running";
  if (status === 500 && FINAL_CODES.includes(await problemCode(response))) return "final";
  return TRANSIENT_STATUSES.includes(status) ? "transient" : "final";
}
