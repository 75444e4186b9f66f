import { clientFor, newUser, randomId } from "../client.ts";
import { count, createPanel } from "../panel.ts";
import { pay } from "../payments.ts";
import { createGroup } from "../timeline.ts";

/** The key belongs to the order. One that the client made would be new for each click. */
const newOrder = () => ({
  headers: { ...newUser(), "Idempotency-Key": randomId() },
  group: createGroup("One order, one key"),
  clicks: 0,
  receipts: new Set<string>(),
});

export function payPanel(): HTMLElement {
  const panel = createPanel(
    "pay",
    "Double-click Pay",
    "Both clicks carry the order's key, so the second gets the first one's receipt.",
  );
  let current = newOrder();
  panel.button("Pay €19.99", async () => {
    const order = current;
    const fetch = clientFor(order.group.row(`click ${++order.clicks}`));
    // Each charge has an id of its own.
    const charges = order.receipts.add(await pay(fetch, order.headers, "good")).size;
    if (order === current) panel.say(`${count(order.clicks, "click")}, ${count(charges, "charge")}`);
  });
  const startOver = (): void => {
    current = newOrder();
    panel.say("");
  };
  panel.button("New order", startOver, "quiet");
  return panel.root;
}
