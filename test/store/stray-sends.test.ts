/** What code that wraps a store may rely on when an admission fails. */
import { memoryStore, runOnce, StoreError } from "edgeward";
import { createStore } from "edgeward/store";
import { expect, it } from "vitest";
import { idle } from "../support/time.ts";

const storeThatAdmits = (admit) => createStore({ ...memoryStore(), admit }, { timeout: 30 });
const runOn = (store) => runOnce({ store, key: "k", onEvent() {} }, () => 1);

// Vitest fails the run on an unhandled rejection.
it("a wrapper may await other work before it looks at a failed admission", async () => {
  const inner = storeThatAdmits(async () => {
    throw new StoreError("unauthorized", "The token is wrong");
  });
  async function admit(ticket, scope) {
    const admission = inner.admit(ticket, scope);
    await idle();
    return admission;
  }
  await expect(runOn({ ...inner, admit })).rejects.toMatchObject({ reason: "unauthorized" });
});

it("the undo of an unanswered admission is in waitUntil before its caller goes on", async () => {
  const inner = storeThatAdmits(() => new Promise(() => {}));
  let undosSeen = 0;
  async function admit(ticket, scope) {
    const background = [];
    try {
      return await inner.admit(ticket, {
        budget: scope.budget,
        emit() {},
        waitUntil: (work) => background.push(work),
      });
    } finally {
      undosSeen = background.length;
    }
  }
  await expect(runOn({ ...inner, admit })).rejects.toMatchObject({ reason: "timeout" });
  expect(undosSeen).toBe(1);
});
