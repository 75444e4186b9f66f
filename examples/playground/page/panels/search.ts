import { latestOnly } from "edgeward/async";
import { clientFor, readJson } from "../client.ts";
import { element } from "../dom.ts";
import { createPanel } from "../panel.ts";
import { createGroup } from "../timeline.ts";

export function searchPanel(): HTMLElement {
  const panel = createPanel(
    "search",
    "Type in a search box",
    "Each keystroke aborts the search before it, so a stale answer never shows.",
  );
  const group = createGroup("Only the latest search counts");
  const search = latestOnly(async (query: string, { signal }) => {
    if (!query) return "";
    const fetch = clientFor(group.row(`“${query}”`));
    const response = await fetch(`/playground/search?${new URLSearchParams({ q: query })}`, { signal });
    return (
      (await readJson<{ cities: string[] }>(response)).cities.join(", ") || `No city starts with “${query}”`
    );
  });

  const input = element("input", "");
  Object.assign(input, { type: "search", placeholder: "Try “lisbon”", ariaLabel: "City", maxLength: 60 });
  input.addEventListener("input", () => {
    search(input.value.trim()).then(
      panel.say,
      (error) => error.code === "superseded" || panel.say(error.message),
    );
  });
  panel.controls.append(input);
  return panel.root;
}
