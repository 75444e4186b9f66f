/** The one HTTP call that a remote store makes. */

export interface Endpoint {
  readonly url: string;
  readonly headers: Record<string, string>;
  /** When to give up on the connection. */
  readonly timeoutMs: number;
}

/** Sends a body once, and gives the whole response. It fails as `fetch` does, with the system's error as `cause`. */
export type Post = (endpoint: Endpoint, body: string) => Promise<[status: number, text: string]>;

/** Unlike `AbortSignal.timeout`, this leaves no timer behind. */
export async function withSignal<Result>(
  timeoutMs: number,
  call: (signal: AbortSignal) => Promise<Result>,
): Promise<Result> {
  const controller = new AbortController();
  const timer = setTimeout(() => controller.abort(), timeoutMs);
  try {
    return await call(controller.signal);
  } finally {
    clearTimeout(timer);
  }
}

export const postByFetch: Post = ({ url, headers, timeoutMs }, body) =>
  withSignal(timeoutMs, async (signal) => {
    const response = await fetch(url, { method: "POST", headers, body, signal });
    return [response.status, await response.text()];
  });
