import { CARDS, type Order } from "./pretend-provider.ts";

const MAX_AMOUNT = 100_000_000;

/** Gives the order that a request's body holds, or what is wrong with it. */
export function parseOrder(body: unknown): Order | { error: string } {
  if (typeof body !== "object" || body === null) return { error: "The body must be a JSON object." };
  const { amount, currency, card: cardName = "good" } = body as Record<string, unknown>;
  if (typeof amount !== "number" || !Number.isInteger(amount) || amount < 1 || amount > MAX_AMOUNT)
    return { error: `amount must be a whole number of cents, from 1 to ${MAX_AMOUNT}.` };
  if (typeof currency !== "string" || !/^[A-Z]{3}$/.test(currency))
    return { error: 'currency must be three capital letters, such as "EUR".' };
  const card = CARDS.find((name) => name === cardName);
  return card ? { amount, currency, card } : { error: `card must be one of ${CARDS.join(", ")}.` };
}
