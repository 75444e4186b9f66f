/** Retries during an outage open the store's breaker, which must not hold back the results once Redis is back. */
import { afterEach, expect, it, vi } from "vitest";
import { guarded, outcome } from "../support/app.ts";
import { seeded } from "../support/seeded.ts";
import { useRedis } from "../support/stores.ts";
import { gate, onFakeTime, until, useFakeTime } from "../support/time.ts";

const redis = useRedis();
useFakeTime();
afterEach(() => vi.restoreAllMocks());

it.each(["refuse", "rerun"])(
  "40 clients that retry through an outage of 12 s all get their replay (onAbandoned: %s)",
  async (onAbandoned) => {
    vi.spyOn(Math, "random").mockImplementation(seeded(1));
    const running = gate();
    const api = guarded(
      { store: redis.store({ now: () => Date.now() }), idempotency: { onAbandoned } },
      (c) => running.pass().then(() => c.text("paid", 201)),
    );
    const sendAll = () => Promise.all(Array.from({ length: 40 }, (_, key) => outcome(api.post({ key }))));
    const first = sendAll();
    await until(() => api.runs === 40);

    const down = vi.spyOn(globalThis, "fetch").mockRejectedValue(new TypeError("fetch failed"));
    const backAt = Date.now() + 12_000;
    running.open();
    const answers = new Set();
    const retryAll = async () => {
      const round = await onFakeTime(sendAll());
      for (const answer of round) answers.add(answer);
      await vi.advanceTimersByTimeAsync(500);
      return round;
    };
    while (Date.now() < backAt) await retryAll();
    expect([new Set(await first), answers.has("503 store-unavailable")]).toEqual([new Set(["201"]), true]);

    down.mockRestore();
    await until(async () => (await retryAll()).every((answer) => answer === "201 replayed"));
    const retryable = ["503 store-unavailable", "409 idempotency-key-in-use"];
    expect([[...answers].filter((answer) => !retryable.includes(answer)), api.runs]).toEqual([
      ["201 replayed"],
      40,
    ]);
  },
);
