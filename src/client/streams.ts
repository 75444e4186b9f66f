import { ignore } from "../support/errors.ts";

/** Frees a response's connection. It is not awaited, since cancelling a cloned body waits for the other copy too. */
export function discard(response: Response | undefined): void {
  response?.body?.cancel().catch(ignore);
}

/** Copies a body and leaves it unused. Returns `undefined` if there is no body, or if it exceeds `maxBytes`. */
export async function copyBody(message: Request | Response, maxBytes: number): Promise<Blob | undefined> {
  const reader = message.clone().body?.getReader();
  const chunks: BlobPart[] = [];
  for (let size = 0; reader && size <= maxBytes; ) {
    const { done, value } = await reader.read();
    if (done) return new Blob(chunks);
    chunks.push(value);
    size += value.length;
  }
  reader?.cancel().catch(ignore);
  return undefined;
}
