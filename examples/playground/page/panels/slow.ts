import { clientFor, newUser } from "../client.ts";
import { count, createPanel } from "../panel.ts";
import { countCharges, pay } from "../payments.ts";
import { createGroup } from "../timeline.ts";

export function slowPanel(): HTMLElement {
  const panel = createPanel(
    "slow",
    "Make the server slow",
    "The charge takes 3 seconds and the timeout is 2. It goes on after the 504, and the retry collects it.",
  );
  panel.button("Pay with a slow card", async () => {
    const user = newUser();
    panel.say("Paying…");
    await pay(clientFor(createGroup("A payment that outlives its timeout").row("payment")), user, "slow");
    panel.say(`Paid, with ${count(await countCharges(user), "charge")} in the ledger`);
  });
  return panel.root;
}
