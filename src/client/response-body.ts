import { onAbort } from "../async/abort.ts";
import type { DerivedSignal } from "../async/derive-signal.ts";
import { ignore } from "../support/errors.ts";

/** A body of up to this size is read to its end, which ends its call, even if the caller never reads it. */
const READ_AHEAD_BYTES = 65_536;

/** Sets the members that the Response constructor cannot set, on a copy and on its clones. */
function withMetadataOf(original: Response, copy: Response): Response {
  const clone = copy.clone.bind(copy);
  return Object.defineProperties(copy, {
    url: { value: original.url },
    redirected: { value: original.redirected },
    type: { value: original.type },
    // Node's `fetch` gives reason phrases in any script, and its constructor takes only Latin-1.
    statusText: { value: original.statusText },
    clone: { value: () => withMetadataOf(original, clone()) },
  });
}

/**
 * Keeps a response's body under the call's signal, and disposes of that when the body ends. The body is wrapped in
 * a new stream, since there is no other way to see it end.
 */
export function bindBodyToCall(response: Response, call: DerivedSignal): Response {
  const { body, status, headers } = response;
  // The constructor refuses a body with these, though some runtimes give an empty one.
  if (!body || status < 200 || status > 599 || [204, 205, 304].includes(status)) {
    call.dispose();
    return response;
  }
  const reader = body.getReader();
  const stop = (reason: unknown): void => {
    call.dispose();
    reader.cancel(reason).catch(ignore);
  };
  const stream = new ReadableStream<Uint8Array>(
    {
      start(controller) {
        onAbort(call.signal, (reason) => {
          controller.error(reason);
          stop(reason);
        });
        // Unlike a read, this tells of a failure while nobody is reading.
        reader.closed.catch(call.dispose);
      },
      async pull(controller) {
        const { done, value } = await reader.read();
        if (!done) return controller.enqueue(value);
        call.dispose();
        controller.close();
      },
      cancel: stop,
    },
    { highWaterMark: READ_AHEAD_BYTES, size: (chunk) => chunk.length },
  );
  return withMetadataOf(response, new Response(stream, { status, headers }));
}
