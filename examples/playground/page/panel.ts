import { element } from "./dom.ts";

export interface Panel {
  root: HTMLElement;
  controls: HTMLElement;
  say(text: string): void;
  /** Adds a button. If its action fails, the panel says why. */
  button(label: string, action: () => unknown, className?: string): void;
}

export function createPanel(id: string, title: string, explanation: string): Panel {
  const controls = element("div", "controls");
  const output = element("output", "");
  const root = element(
    "section",
    "",
    element("h2", "", title),
    element("p", "", explanation),
    controls,
    output,
  );
  root.id = id;
  const say = (text: string): void => output.replaceChildren(text);
  return {
    root,
    controls,
    say,
    button(label, action, className = "") {
      const button = element("button", className, label);
      button.addEventListener("click", () =>
        Promise.resolve(action()).catch((error: Error) => say(error.message)),
      );
      controls.append(button);
    },
  };
}

export const count = (number: number, noun: string): string => `${number} ${noun}${number === 1 ? "" : "s"}`;
