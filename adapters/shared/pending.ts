import type { ExecutionContext } from "./app.ts";

/** `waitUntil` for runtimes that have none: it counts work that a shutdown has to wait for. */
export class PendingWork implements ExecutionContext {
  #count = 0;
  #waiters: (() => void)[] = [];

  readonly #finishOne = (): void => {
    if (--this.#count === 0) for (const resolve of this.#waiters.splice(0)) resolve();
  };

  readonly waitUntil = (work: Promise<unknown>): void => {
    this.#count++;
    Promise.resolve(work).then(this.#finishOne, (error) => {
      console.error("edgeward: work passed to waitUntil failed", error);
      this.#finishOne();
    });
  };

  passThroughOnException(): void {
    // There is no origin to pass a request through to.
  }

  /** Resolves once nothing is pending, work that is added meanwhile included. */
  async drain(): Promise<void> {
    while (this.#count > 0) await new Promise<void>((resolve) => this.#waiters.push(resolve));
  }
}
