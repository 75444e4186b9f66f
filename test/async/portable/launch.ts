import { beforeAll, describe, expect, test } from "vitest";
import { launchEntry, RUNTIMES } from "../../runtimes/launch.ts";
import { run } from "../../runtimes/support/child.ts";
import { cases } from "./kit.ts";

// Not through an adapter: Node's replaces Request and Response, and a caller has the real ones.
const COMMANDS = {
  node: [process.execPath, "--import", "tsx"],
  deno: ["node_modules/.bin/deno", "run", "--allow-read"],
};

async function resultsOn(runtime, module) {
  if (runtime === "workerd") {
    const worker = await launchEntry(runtime, module);
    return fetch(worker.url)
      .then((response) => response.json())
      .finally(worker.stop);
  }
  const child = run([...COMMANDS[runtime], "test/async/portable/program.ts", module]);
  expect(await child.exited, child.output()).toBe(0);
  expect(child.output()).not.toMatch(/^\(node:\d+\).*Warning/m);
  return JSON.parse(/^RESULTS (.*)/m.exec(child.output())[1]);
}

/** Runs the cases of `module`, which the caller has imported, on each runtime, and reports each by name. */
export function onEveryRuntime(module) {
  const results = {};
  beforeAll(() =>
    Promise.all(RUNTIMES.map(async (runtime) => (results[runtime] = await resultsOn(runtime, module)))),
  );
  describe.each(RUNTIMES)("on %s", (runtime) => {
    for (const name of cases.keys()) test(name, () => expect(results[runtime][name]).toBe("passed"));
  });
}
