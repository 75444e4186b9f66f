/** Whatever a store or a backend throws is a store failure. Vitest fails the run on an unhandled rejection. */
import { createLimiter, memoryStore, runOnce, StoreError } from "edgeward";
import { createQueue, memoryJobStore } from "edgeward/jobs";
import { describe, expect, it } from "vitest";
import { createStore } from "../../src/stores/create-store.ts";
import { guarded, outcome } from "../support/app.ts";
import { advance, gate, onFakeTime, useFakeTime } from "../support/time.ts";

useFakeTime();

const SECRET = "redis://user:secret@host";
const FAILURES = {
  rejects: () => Promise.reject(new Error(SECRET)),
  throws: () => {
    throw new Error(SECRET);
  },
  "rejects with a string": () => Promise.reject(SECRET),
};
const KINDS = {
  "a user's store": (store) => store,
  "a backend": (backend) => createStore(backend, { timeoutMs: 1000 }),
};

for (const [kind, wrap] of Object.entries(KINDS)) {
  describe.each(Object.entries(FAILURES))(`${kind} that %s`, (_how, fail) => {
    const failing = (operation) => wrap({ ...memoryStore(), [operation]: fail });

    it("gives a keyed request a 503, and counts the others locally", async () => {
      const api = guarded({
        store: failing("admit"),
        idempotency: true,
        rateLimit: { limit: 1, window: "1h" },
      });
      const answers = [];
      for (const send of [api.post, api.get, api.get]) answers.push(await onFakeTime(outcome(send())));
      expect(answers).toEqual(["503 store-unavailable", "201", "429 rate-limited"]);
      expect(api.eventsOf("store-error")[0]).toMatchObject({ operation: "admit", reason: "unreachable" });
      expect(JSON.stringify(api.events)).not.toContain("secret");
    });

    it.each(["renew", "settle", "release", "refund"])(
      "in %s leaves the handler's response alone",
      async (operation) => {
        const running = gate();
        const rateLimit = [{ concurrency: 1 }, { limit: 9, window: "1h", countIf: () => false }];
        const handler = (c) => running.pass().then(() => c.text("paid", 201));
        const api = guarded({ store: failing(operation), idempotency: true, rateLimit }, handler);
        const first = outcome(api.post());
        await advance(4000);
        running.open();
        expect(await onFakeTime(first)).toBe("201");
        expect(api.eventsOf("store-error")).toContainEqual(expect.objectContaining({ operation }));
      },
    );

    it("makes runOnce and a limiter reject with a StoreError that has the cause", async () => {
      const store = failing("admit");
      const limiter = createLimiter({ store, policy: { limit: 1, window: "1h" } });
      for (const call of [() => runOnce({ store, key: "k" }, () => 1), () => limiter.check("u")]) {
        const error = await onFakeTime(call().catch((error) => error));
        expect([error instanceof StoreError, String(error.cause)]).toEqual([
          true,
          expect.stringContaining(SECRET),
        ]);
      }
    });
  });
}

it("a job store's plain error is a StoreError too", async () => {
  const queue = createQueue({
    name: "q",
    store: { ...memoryJobStore(), enqueue: FAILURES.rejects },
    onEvent() {},
  });
  await expect(queue.enqueue(1)).rejects.toBeInstanceOf(StoreError);
});
