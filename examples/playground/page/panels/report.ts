import { sleep } from "edgeward/async";
import { clientFor, newUser, readJson } from "../client.ts";
import { element } from "../dom.ts";
import { createPanel } from "../panel.ts";
import { createGroup } from "../timeline.ts";

interface Status {
  state: "queued" | "running" | "done" | "dead";
  progress?: { percent: number };
}

const POLL_MS = 500;
const MAX_POLLS = 240;

export function reportPanel(): HTMLElement {
  const panel = createPanel(
    "report",
    "Order a report",
    "It takes longer than the timeout, so the answer is a 202 and a queue does the work.",
  );
  const bar = Object.assign(element("progress", ""), { max: 100, value: 0, ariaLabel: "Report progress" });
  let latest: object | undefined;

  panel.button("Build it", async () => {
    const [group, user] = [createGroup("A report, through the queue"), newUser()];
    latest = user;
    const response = await clientFor(group.row("order"))("/api/reports", {
      method: "POST",
      headers: { ...user, "Content-Type": "application/json" },
      body: JSON.stringify({ month: "2026-11" }),
    });
    await readJson(response);
    const ask = clientFor(group.row("status"));
    for (let polls = 0; polls < MAX_POLLS; polls++) {
      const { state, progress } = await readJson<Status>(
        await ask(response.headers.get("Location") ?? "", { headers: user }),
      );
      if (latest !== user) return;
      bar.value = progress?.percent ?? 0;
      panel.say(`The job is ${state}: ${bar.value}%`);
      if (state === "done" || state === "dead") return;
      await sleep(POLL_MS);
    }
  });
  panel.controls.append(bar);
  return panel.root;
}
