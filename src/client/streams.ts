import { ignore } from "../support/errors.ts";

/** Frees a response's connection. Not awaited: with a clone about, cancelling waits for that one too. */
export function discard(response: Response | undefined): void {
  response?.body?.cancel().catch(ignore);
}

/** Copies a body and leaves it unused. Gives nothing for one over `maxBytes`. */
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
