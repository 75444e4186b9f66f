import type { HonoRequest } from "hono";
import { CARDS, type Order } from "./pretend-provider.ts";

const MAX_AMOUNT = 100_000_000;

/** Reads JSON or, as Stripe's SDKs send, a form. Gives nothing for a body that does not parse. */
export async function readFields(request: HonoRequest): Promise<unknown> {
  if (!request.header("content-type")?.includes("form-urlencoded"))
    return request.json().catch(() => undefined);
  const fields = await request.parseBody();
  return { ...fields, amount: Number(fields.amount) };
}

/** Gives the order that a request's body holds, or what is wrong with it. */
export function parseOrder(body: unknown): Order | { error: string } {
  if (typeof body !== "object" || body === null)
    return { error: "The body must be a JSON object or a form." };
  const { amount, currency, card: cardName = "good" } = body as Record<string, unknown>;
  if (typeof amount !== "number" || !Number.isInteger(amount) || amount < 1 || amount > MAX_AMOUNT)
    return { error: `amount must be a whole number of cents, from 1 to ${MAX_AMOUNT}.` };
  if (typeof currency !== "string" || !/^[A-Z]{3}$/.test(currency))
    return { error: 'currency must be three capital letters, such as "EUR".' };
  const card = CARDS.find((name) => name === cardName);
  return card ? { amount, currency, card } : { error: `card must be one of ${CARDS.join(", ")}.` };
}
