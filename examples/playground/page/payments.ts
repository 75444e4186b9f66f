import { createFetch, type Fetch } from "edgeward/client";
import { readJson } from "./client.ts";

/** Gives the payment's id. */
export async function pay(fetch: Fetch, headers: Record<string, string>, card: string): Promise<string> {
  const body = JSON.stringify({ amount: 1999, currency: "EUR", card });
  const init = { method: "POST", headers: { ...headers, "Content-Type": "application/json" }, body };
  return (await readJson<{ id: string }>(await fetch("/api/payments", init))).id;
}

/** Asks the server's ledger. */
export async function countCharges(headers: Record<string, string>): Promise<number> {
  const response = await createFetch()("/api/payments", { headers });
  return (await readJson<{ payments: unknown[] }>(response)).payments.length;
}
