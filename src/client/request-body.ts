/**
 * Chooses the body that each attempt is sent with.
 *
 * Copies are Blobs, because `fetch` itself sends a body again when it follows a 307 or a 308. Node 20 fails to do
 * that with a buffer, and encodes a form anew under a boundary that no longer matches its Content-Type.
 */
import { copyBody } from "./streams.ts";

/** The bound on the body of a `Request` argument, which may be a stream of any length. */
const MAX_COPIED_REQUEST_BYTES = 1_048_576;
/** The bound on a body that is copied only in case of a redirect. A larger form may be streaming files from disk. */
const MAX_COPIED_FOR_REDIRECT = 16 * 1_048_576;

async function toBlob(request: Request): Promise<Blob> {
  // `request.blob()` would give the Blob a type, and the request's headers already say what there is to say.
  return new Blob([await request.arrayBuffer()]);
}

/**
 * For a request that may be retried. Returns a body that is the same bytes each time it is sent, `null` if the
 * request has no body, or `undefined` if its body can be sent only once.
 */
export async function repeatableBody(
  request: Request,
  given: RequestInit["body"],
): Promise<BodyInit | null | undefined> {
  // A Request does not tell what its body was made from. Firefox does not even tell whether it has one.
  if (given == null) {
    if (request.body) return copyBody(request, MAX_COPIED_REQUEST_BYTES);
    return request.body === null || /^(GET|HEAD)$/.test(request.method) ? null : toBlob(request);
  }
  if (typeof given === "string" || given instanceof Blob) return given;
  if (given instanceof ReadableStream || Symbol.asyncIterator in Object(given)) return undefined;
  // The caller may change a buffer or a form, and a form would get a new boundary each time.
  return toBlob(request);
}

/** Returns about how large a buffer or a form is, or `undefined` for any other body. */
function sizeOf(body: RequestInit["body"]): number | undefined {
  if (body instanceof ArrayBuffer || ArrayBuffer.isView(body)) return body.byteLength;
  if (!(body instanceof FormData)) return undefined;
  let size = 0;
  for (const [name, value] of body)
    size += name.length + (typeof value === "string" ? value.length : value.size);
  return size;
}

/**
 * For a request that is never retried. Returns a copy of a body that would not survive a redirect, or `undefined`
 * to send the request's own.
 */
export async function redirectableBody(
  request: Request,
  given: RequestInit["body"],
): Promise<Blob | undefined> {
  const size = request.redirect === "follow" ? sizeOf(given) : undefined;
  return size !== undefined && size <= MAX_COPIED_FOR_REDIRECT ? toBlob(request) : undefined;
}
