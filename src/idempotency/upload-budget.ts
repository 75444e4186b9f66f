/**
 * Bounds the memory that large request bodies take while they wait for their fingerprint and admission.
 *
 * An upload reserves room for its whole body before it is read, so uploads that have started can all finish.
 * The others wait, and users take turns. A waiter with no declared length holds the start of its body, and those
 * starts have bounds of their own: if they took room, waiters could fill it and leave none to finish in.
 *
 * On Workers a request can vanish without cleaning up, so each waiter keeps a timer of its own, and room lapses
 * unless it is renewed.
 */
import { onAbort } from "../async/abort.ts";

const MAX_WAITERS = 10_000;
const MAX_WAITERS_PER_USER = 1000;
const MAX_START_BYTES = 32 * 2 ** 20;
const MAX_START_BYTES_PER_USER = 8 * 2 ** 20;
const MAX_WAIT_MS = 60_000;
const RECHECK_EVERY_MS = 1000;
/** A live upload renews its room several times within this. */
export const ROOM_LEASE_MS = 30_000;

export interface UploadBounds {
  /** For the process. */
  maxBytes: number;
  maxBytesPerUser: number;
}

export interface Room {
  renew(): void;
  release(): void;
}

export interface Need {
  user: string;
  /** The room that the whole body takes. */
  bytes: number;
  /** The memory that the upload holds already, and would hold while it waits. */
  startBytes: number;
  bounds: UploadBounds;
}

interface Applicant extends Need {
  grant(): void;
}

export class UploadBudget {
  /** Those who have room, and when each one's room lapses. */
  readonly #holders = new Map<Applicant, number>();
  readonly #heldByUser = new Map<string, number>();
  #held = 0;
  /** Each user's waiting uploads, in the order of the users' turns. */
  readonly #queues = new Map<string, Set<Applicant>>();
  #waiting = 0;
  #startBytes = 0;
  /** Whether the upload whose turn it is has to wait for the process's bound, and not only for its user's. */
  #isFull = false;

  /** Whether another upload is waiting for room that this user holds. */
  isWaitingFor(user: string): boolean {
    return this.#isFull || this.#queues.has(user);
  }

  /** Resolves with `undefined` if the queue is full, the wait is too long, or the signal aborts. */
  reserve(need: Need, signal: AbortSignal): Promise<Room | undefined> {
    const { user } = need;
    const queue = this.#queues.get(user) ?? new Set();
    if (signal.aborted || this.#waiting >= MAX_WAITERS || queue.size >= MAX_WAITERS_PER_USER)
      return Promise.resolve(undefined);

    return new Promise((resolve) => {
      const giveUpAt = performance.now() + MAX_WAIT_MS;
      const end = (room?: Room): void => {
        clearInterval(timer);
        stopListening();
        this.#dequeue(applicant);
        resolve(room);
      };
      const giveUp = (): void => {
        end();
        this.#grantInTurn();
      };
      const applicant: Applicant = { ...need, grant: () => end(this.#occupy(applicant)) };
      const timer = setInterval(
        () => (performance.now() < giveUpAt ? this.#grantInTurn() : giveUp()),
        RECHECK_EVERY_MS,
      );
      const stopListening = onAbort(signal, giveUp);
      this.#queues.set(user, queue.add(applicant));
      this.#waiting++;
      this.#startBytes += need.startBytes;
      this.#grantInTurn();
      if (queue.has(applicant) && this.#holdsTooMuch(queue)) giveUp();
    });
  }

  #holdsTooMuch(queue: Set<Applicant>): boolean {
    let ofUser = 0;
    for (const { startBytes } of queue) ofUser += startBytes;
    return ofUser > MAX_START_BYTES_PER_USER || this.#startBytes > MAX_START_BYTES;
  }

  #dequeue(applicant: Applicant): void {
    const queue = this.#queues.get(applicant.user);
    if (!queue?.delete(applicant)) return;
    this.#waiting--;
    this.#startBytes -= applicant.startBytes;
    if (queue.size === 0) this.#queues.delete(applicant.user);
  }

  #occupy(applicant: Applicant): Room {
    const { user, bytes } = applicant;
    this.#holders.set(applicant, performance.now() + ROOM_LEASE_MS);
    this.#heldByUser.set(user, (this.#heldByUser.get(user) ?? 0) + bytes);
    this.#held += bytes;
    return {
      renew: () => {
        if (this.#holders.has(applicant)) this.#holders.set(applicant, performance.now() + ROOM_LEASE_MS);
      },
      release: () => {
        this.#free(applicant);
        this.#grantInTurn();
      },
    };
  }

  #free(applicant: Applicant): void {
    if (!this.#holders.delete(applicant)) return;
    const left = (this.#heldByUser.get(applicant.user) ?? 0) - applicant.bytes;
    if (left > 0) this.#heldByUser.set(applicant.user, left);
    else this.#heldByUser.delete(applicant.user);
    this.#held -= applicant.bytes;
  }

  /** A body that is larger than a bound gets room once nothing else is held against that bound. */
  #grantInTurn(): void {
    const now = performance.now();
    for (const [holder, lapsesAt] of this.#holders) if (lapsesAt <= now) this.#free(holder);

    this.#isFull = false;
    for (const [user, queue] of this.#queues) {
      const next = queue.values().next().value as Applicant;
      const heldByUser = this.#heldByUser.get(user) ?? 0;
      if (heldByUser > 0 && heldByUser + next.bytes > next.bounds.maxBytesPerUser) continue;
      // Smaller bodies may not overtake this one, or it could wait for ever.
      this.#isFull = this.#held > 0 && this.#held + next.bytes > next.bounds.maxBytes;
      if (this.#isFull) return;
      next.grant();
      // Setting the user again puts them at the end, where this loop will come to them once more.
      if (this.#queues.delete(user)) this.#queues.set(user, queue);
    }
  }
}
