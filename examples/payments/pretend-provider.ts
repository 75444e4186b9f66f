/** A PRETEND payment provider. It calls nobody and moves no money. */

/** The card chooses what happens, as a real provider's test cards do. */
export const CARDS = ["good", "slow", "declined"] as const;

/** Longer than the API's timeout, and well within the grace that follows it. */
const SLOW_MS = 3000;

export interface Order {
  /** In cents. */
  amount: number;
  currency: string;
  card: (typeof CARDS)[number];
}

export type Charge = { status: "paid"; id: string } | { status: "declined" };

/** Like a real provider, it gives one idempotency key one charge, however often it is asked. */
export async function charge(
  { card }: Order,
  { idempotencyKey, signal }: { idempotencyKey: string; signal: AbortSignal },
): Promise<Charge> {
  if (card === "slow") await new Promise((resolve) => setTimeout(resolve, SLOW_MS));
  signal.throwIfAborted();
  if (card === "declined") return { status: "declined" };
  return { status: "paid", id: `ch_${idempotencyKey.slice(0, 16)}` };
}
