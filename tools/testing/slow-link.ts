/** One direction of a slow link. The transfers under way get equal shares of it, as TCP connections do. */

/** The longest time between two reports of a transfer's progress. */
const STEP_MS = 20;

export interface SlowLink {
  /**
   * Resolves with `true` once `bytes` have crossed the link, or with `false` if `signal` aborts first, which
   * frees the transfer's share. `onProgress` gets the number of whole bytes that have crossed so far.
   */
  carry(bytes: number, signal: AbortSignal, onProgress?: (crossed: number) => void): Promise<boolean>;
}

interface Transfer {
  bytesLeft: number;
  report(): void;
}

export function createSlowLink(bytesPerSecond: number): SlowLink {
  const bytesPerMs = bytesPerSecond / 1000;
  const transfers = new Set<Transfer>();
  let sharedUntil = 0;
  let timer: NodeJS.Timeout | undefined;

  /** Shares out the time since the last call. What a short transfer does not need goes to the longer ones. */
  function advance(): void {
    const now = performance.now();
    let capacity = (now - sharedUntil) * bytesPerMs;
    sharedUntil = now;
    const shortestFirst = [...transfers].sort((a, b) => a.bytesLeft - b.bytesLeft);
    for (const [at, transfer] of shortestFirst.entries()) {
      const share = Math.min(transfer.bytesLeft, capacity / (shortestFirst.length - at));
      capacity -= share;
      transfer.bytesLeft -= share;
      transfer.report();
    }
  }

  function schedule(): void {
    clearTimeout(timer);
    if (transfers.size === 0) return;
    let waitMs = STEP_MS;
    for (const { bytesLeft } of transfers)
      waitMs = Math.min(waitMs, (bytesLeft * transfers.size) / bytesPerMs);
    timer = setTimeout(() => {
      advance();
      schedule();
    }, waitMs);
  }

  return {
    async carry(bytes, signal, onProgress) {
      if (signal.aborted) return false;
      advance();
      return new Promise((resolve) => {
        const transfer: Transfer = {
          bytesLeft: bytes,
          report() {
            onProgress?.(Math.floor(bytes - transfer.bytesLeft));
            if (transfer.bytesLeft === 0) end(true);
          },
        };
        function end(crossed: boolean): void {
          transfers.delete(transfer);
          signal.removeEventListener("abort", abandon);
          resolve(crossed);
        }
        function abandon(): void {
          end(false);
          schedule();
        }
        signal.addEventListener("abort", abandon);
        transfers.add(transfer);
        schedule();
      });
    },
  };
}
