/** Replies are tagged, so that no failure in a client or proxy can pass for success. */
export function decodeDone([tag]: unknown[]): boolean | undefined {
  return tag === "done" || tag === "stale" ? tag === "done" : undefined;
}
