import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { memoryStore } from "edgeward";
import { expect, it } from "vitest";
import { guarded } from "../support/app.ts";
import { until } from "../support/time.ts";

setFlagsFromString("--expose-gc");
const collect = runInNewContext("gc");

it.each([
  ["a response", (c) => c.text("ok")],
  ["a throw", () => Promise.reject("thrown")],
])("lets go of a keyed request that watched its client and ended with %s", async (_name, end) => {
  const states = [];
  const api = guarded({ store: memoryStore(), timeout: "1m", idempotency: true, onEvent() {} }, (c) => {
    c.var.guard.signal.throwIfAborted();
    states.push(new WeakRef(c.var.guard));
    return end(c);
  });
  for (let key = 0; key < 20; key++) await api.post({ key, json: 1 }).catch(() => {});
  let collections = 0;
  await until(() => collect() ?? ++collections === 5);
  // The engine may still have the latest in a register or a cache.
  expect(states.filter((state) => state.deref()).length).toBeLessThan(3);
  expect(states).toHaveLength(20);
});
