import type { Lifetime } from "../core/deadline.ts";
import type { Hold } from "../stores/hold.ts";
import { recordKey, type Subject, toText } from "../stores/keys.ts";
import type { Claim } from "../stores/store.ts";
import { digestOf } from "../support/digest.ts";
import { EdgewardError } from "../support/errors.ts";
import { matching } from "../support/options.ts";
import type { ClaimTerms } from "./options.ts";

/** What work with a key can know and do. */
export interface IdempotencyState {
  /** The key, without any quotes. */
  key: string;
  /** 1, unless this is a rerun. */
  attempt: number;
  /**
   * 64 hex characters that are the same on every attempt, to give to a payment provider or a unique column.
   * Give each effect its own `step`.
   */
  downstreamKey(step?: string | number): string;
  /** Says that nothing happened: when the work ends, the key is freed and nothing is stored. */
  release(): void;
}

/** A key, its owner, and the request that it stands for. */
export interface Keyed {
  owner: Subject;
  key: string;
  fingerprint: string;
}

export function toClaim(prefix: string, { owner, key, fingerprint }: Keyed, terms: ClaimTerms): Claim {
  const { leaseMs, ttlMs, rerun } = terms;
  return { key: recordKey(prefix, owner, key), fingerprint, leaseMs, ttlMs, rerun };
}

/** Providers remember these, so the derivation never changes. */
export function downstreamKey(
  prefix: string,
  { owner, key, fingerprint }: Keyed,
  step: string | number = "",
): string {
  const name = matching("step", toText(step), /^.{0,255}$/s, "at most 255 characters");
  return digestOf("downstream", prefix, owner.kind, owner.id, key, fingerprint, name);
}

/**
 * How a claim ended. `abandoned`: nothing was stored, and the lease is left to end. `stale`: another run has
 * taken over. `unsaved`: the save failed, and is being retried.
 */
export type Settlement = "saved" | "released" | "abandoned" | "stale" | "unsaved";

/** A claim from the moment that its work starts: protected, renewed, and at last settled. */
export class Ownership {
  readonly state: IdempotencyState;
  readonly #hold: Hold;
  readonly #lifetime: Lifetime;
  readonly #unprotect: () => void;
  #isReleased = false;

  constructor(prefix: string, keyed: Keyed, hold: Hold, lifetime: Lifetime, maxRunMs: number) {
    this.state = {
      key: keyed.key,
      attempt: hold.attempt,
      downstreamKey: (step) => downstreamKey(prefix, keyed, step),
      release: () => {
        this.#isReleased = true;
      },
    };
    this.#hold = hold;
    this.#lifetime = lifetime;
    this.#unprotect = lifetime.protect(maxRunMs);
    hold.keep(lifetime.remainingMs, () =>
      lifetime.abort(new EdgewardError("claim-lost", "edgeward: another run has taken this key over")),
    );
    lifetime.whenAborted(hold.letLapse);
  }

  /** Call when the work has ended. `result` gives the payload to store, and is not called if none is. */
  async settle(
    threw: boolean,
    result: () => string | Promise<string>,
    standIn: () => string,
  ): Promise<Settlement> {
    try {
      if (this.#isReleased) {
        await this.#hold.release();
        return "released";
      }
      // Work that was cut short has no result: what it threw is only our own abort coming back.
      if (threw && this.#lifetime.isAborted) return "abandoned";
      const payload = await result();
      // A stream's writer may have released the key meanwhile.
      if (this.#isReleased) return await this.settle(threw, result, standIn);
      const isSaved = await this.#hold.save(payload, standIn);
      return isSaved === undefined ? "unsaved" : isSaved ? "saved" : "stale";
    } catch (error) {
      this.#hold.letLapse();
      throw error;
    } finally {
      this.#unprotect();
    }
  }
}
