import { clientFor, newUser } from "../client.ts";
import { createPanel } from "../panel.ts";
import { createGroup } from "../timeline.ts";

const CALLS = 10;

export function burstPanel(): HTMLElement {
  const panel = createPanel(
    "burst",
    "Fire a burst",
    "The limit is 4 calls in 2 seconds. The rest wait as long as Retry-After says.",
  );
  panel.button(`Send ${CALLS} at once`, async () => {
    const [group, headers] = [createGroup("A burst against the rate limit"), newUser()];
    panel.say("Sending…");
    const calls = Array.from({ length: CALLS }, (_, index) =>
      clientFor(group.row(`call ${index + 1}`))("/playground/quote", { headers }),
    );
    panel.say(`${(await Promise.all(calls)).filter(({ ok }) => ok).length} of ${CALLS} got through`);
  });
  return panel.root;
}
