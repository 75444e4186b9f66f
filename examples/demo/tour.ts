import { setTimeout as sleep } from "node:timers/promises";
import { type Answer, type Call, check, exchange, print, send } from "./exchange.ts";

const MAX_TRIES = 20;

const isReplay = (answer: Answer): boolean => answer.headers.get("Idempotent-Replayed") === "true";

/** Does as Retry-After says, for as long as the first run goes on. */
async function retry(url: string, call: Call, answer: Answer): Promise<Answer> {
  for (let tries = 0; tries < MAX_TRIES && answer.headers.has("Retry-After"); tries++) {
    await sleep(Number(answer.headers.get("Retry-After")) * 1000);
    answer = await send(url, call);
    print(call, answer);
  }
  return answer;
}

export async function tour(url: string): Promise<void> {
  const payment = { key: "order-1", order: { amount: 1999, currency: "EUR" } };

  console.log("\n1. A first payment.");
  const first = await exchange(url, payment, 201);

  console.log("\n2. The same request again gets the same answer, and nobody pays twice.");
  const second = await exchange(url, payment, 201);
  check(isReplay(second) && second.body === first.body, "a replay of the first answer");

  console.log("\n3. The same key with another amount is a conflict.");
  await exchange(url, { ...payment, order: { amount: 5000, currency: "EUR" } }, 422);

  console.log(
    "\n4. The provider is slower than the timeout. The client gets a 504, and the payment goes on.",
  );
  const slow = { key: "order-2", order: { amount: 4200, currency: "EUR", card: "slow" } };
  const timeout = await exchange(url, slow, 504);

  console.log("\n5. The retry gets the result of that run.");
  const result = await retry(url, slow, timeout);
  check(result.status === 201 && isReplay(result), "a replayed 201");

  console.log("\n6. After all that, the ledger holds two payments.");
  const ledger = await exchange(url, {}, 200);
  check(JSON.parse(ledger.body).payments.length === 2, "two payments");

  console.log("\n7. Past 10 requests in a minute comes a 429, which says how long to wait.");
  let answer = await send(url, {});
  let admitted = 0;
  for (; admitted < MAX_TRIES && answer.status === 200; admitted++) answer = await send(url, {});
  console.log(`  (${admitted} more requests are admitted)`);
  print({}, answer);
  check(answer.status === 429 && answer.headers.has("Retry-After"), "a 429 with Retry-After");
}
