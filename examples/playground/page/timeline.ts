/** A group for each experiment, a row for each call in it, and a bar for each attempt or wait. */
import { byId, element } from "./dom.ts";

export type Tone = "sending" | "ok" | "replay" | "refused" | "failed" | "aborted" | "wait";

/** Starts a step. The function that it gives ends the step, and may rename it. */
export type Row = (tone: Tone, text: string) => (tone?: Tone, text?: string) => void;

export interface Group {
  row(label: string): Row;
}

const MAX_GROUPS = 8;
const MAX_ROWS = 12;
const MIN_SPAN_MS = 1000;
/** A group that has been still for this long starts afresh, or its bars would shrink to nothing. */
const IDLE_MS = 5000;

export function createGroup(title: string): Group {
  let root = element("div", "group");
  let rows = root;
  let startedAt = 0;
  let activeAt = -Infinity;

  function row(label: string): Row {
    if (!root.isConnected || performance.now() - activeAt > IDLE_MS) {
      rows = element("div", "");
      root = element("div", "group", element("h3", "", title), rows);
      startedAt = activeAt = performance.now();
      byId("groups").prepend(root);
      byId("groups").children[MAX_GROUPS]?.remove();
    }
    const [group, origin] = [root, startedAt];
    const [track, steps] = [element("div", "track"), element("div", "steps")];
    rows.append(element("div", "call", element("span", "label", label), track, steps));
    if (rows.children.length > MAX_ROWS) rows.firstChild?.remove();

    return (tone, text) => {
      const from = performance.now();
      const [bar, step] = [element("span", `bar ${tone}`), element("span", `step ${tone}`, text)];
      bar.style.setProperty("--from", `${from - origin}`);
      track.append(bar);
      steps.append(step);
      let frame = 0;
      const draw = (): void => {
        activeAt = performance.now();
        bar.style.setProperty("--for", `${activeAt - from}`);
        group.style.setProperty("--span", `${Math.max(MIN_SPAN_MS, activeAt - origin)}`);
        frame = requestAnimationFrame(draw);
      };
      draw();
      return (lastTone = tone, lastText = text) => {
        cancelAnimationFrame(frame);
        bar.className = `bar ${lastTone}`;
        step.className = `step ${lastTone}`;
        step.textContent = lastText;
      };
    };
  }
  return { row };
}
