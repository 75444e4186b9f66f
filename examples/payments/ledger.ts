export interface Payment {
  id: string;
  amount: number;
  currency: string;
  /** The provider's name for it. */
  chargeId: string;
}

const MAX_PAYMENTS = 1000;

/** Stands in for a database. Each process or isolate has its own, and keeps only the latest payments. */
export class Ledger {
  readonly #entries: { userId: string; payment: Payment }[] = [];

  add(userId: string, payment: Payment): void {
    if (this.#entries.push({ userId, payment }) > MAX_PAYMENTS) this.#entries.shift();
  }

  list(userId: string): Payment[] {
    return this.#entries.filter((entry) => entry.userId === userId).map((entry) => entry.payment);
  }
}
