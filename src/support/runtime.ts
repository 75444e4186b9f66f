/** The one place that asks which runtime this is. */

export function onWorkers(): boolean {
  // `navigator` is missing under old compatibility dates; `WebSocketPair` never is.
  return "WebSocketPair" in globalThis;
}

/** Deno aborts a request's signal after every response, and not only when the client has gone. */
export function abortsAfterResponse(): boolean {
  return "Deno" in globalThis;
}

interface NativeCrypto {
  hash?(algorithm: "sha256", data: string | Uint8Array): string;
}

interface Extras {
  process?: { getBuiltinModule?(name: string): NativeCrypto | undefined };
  setImmediate?(task: () => void): unknown;
}

/** The runtime's synchronous hash, where it has one. Found without an import, which would break bundlers. */
export function nativeHash(): NativeCrypto["hash"] {
  return (globalThis as Extras).process?.getBuiltinModule?.("node:crypto")?.hash;
}

/** Runs `task` once the event loop has handled the I/O that is ready now. */
export function nextTurn(task: () => void): void {
  ((globalThis as Extras).setImmediate ?? setTimeout)(task);
}
