import { createQueue } from "edgeward/jobs";
import { describe, expect, test } from "vitest";
import { useRedis } from "../support/stores.ts";
import { DEAD, DONE, jobStoreOn, operationsOf, RETRY } from "./support.ts";

const redis = useRedis();
const command = (...args) => redis.server.command(...args);
const queueOn = (options = {}) =>
  createQueue({ store: jobStoreOn(redis.server, options), name: "q", handler: () => 1, onEvent() {} });

/** Takes every script through every branch that touches a key. */
async function tour(q, clock) {
  for (const id of "abcde") await q.add(id, { owner: "alice" });
  await q.claim("t1");
  await q.claim("t1");
  await q.renew("a", "t1", 2000, { progress: "1", revision: 1 });
  await q.settle("a", "t1", DONE);
  await q.settle("b", "t1", RETRY);
  await q.settle("c", "t1", DEAD);
  clock.now += 1000;
  await q.claim("t2", { maxAttempts: 1 });
  await Promise.all([q.inspect("a"), q.counts(), q.dead(), q.redrive("e")]);
}

test("an enqueue is one round trip, and so are a claim, a save and a status", async () => {
  const queue = queueOn();
  await queue.status((await queue.enqueue(1)).id);
  await queue.drain();
  redis.server.resetCounts();
  const { id } = await queue.enqueue(2, { user: "alice", id: "x" });
  expect(redis.server.counts).toEqual({ roundTrips: 1, commands: 1 });
  await queue.drain({ maxJobs: 1 });
  await queue.status(id);
  expect(redis.server.counts).toEqual({ roundTrips: 4, commands: 4 });
});

test("when the first reply to every call is lost, there is one job and one attempt", async () => {
  const seen = new Set();
  const isNew = (text) => !seen.has(text) && !!seen.add(text);
  const when = ([call]) => isNew(JSON.stringify([call[1], ...call.slice(5 + Number(call[2]))]));
  redis.server.inject({ kind: "drop", when });
  const queue = queueOn({ batch: false });
  const { id } = await queue.enqueue(1);
  expect(await queue.drain()).toMatchObject({ done: 1, lost: 0 });
  expect(await queue.status(id)).toMatchObject({ state: "done", attempts: 1 });
});

test("scripts touch only the keys that they declare", async () => {
  await command("SCRIPT", "FLUSH");
  const [sources, calls] = [[], []];
  let source: string;
  const record = ([[name, script, ...operands]]) => {
    if (name !== "EVAL") return false;
    source = script.replace(/^#!.*/, "");
    if (!sources.includes(source)) sources.push(source);
    calls.push([source, ...operands]);
    return false;
  };
  // Every call is made to carry its source.
  const noScript = JSON.stringify([{ error: "NOSCRIPT" }]);
  redis.server.inject({ kind: "fail", status: 200, body: noScript, when: ([[name]]) => name === "EVALSHA" });
  redis.server.inject({ kind: "hang", when: record });
  const clock = { now: 1e12 };
  await tour(operationsOf(jobStoreOn(redis.server, { batch: false, now: () => clock.now })), clock);
  expect(sources).toHaveLength(8);

  const strict = `local real, declared = redis, {}
    for _, key in ipairs(KEYS) do declared[key] = true end
    local function call(name, ...)
      for index, key in ipairs({ ... }) do
        if (index == 1 or name == "MGET") and not declared[key] then error("undeclared " .. key) end
      end
      return real.call(name, ...)
    end
    local redis = { call = call, pcall = call }
  `;
  await command("FLUSHALL");
  for (const [script, ...operands] of calls) await command("EVAL", strict + script, ...operands);
  await expect(command("EVAL", `${strict} redis.call("GET", "other")`, 0)).rejects.toThrow("undeclared");
});

test("a finished queue leaves only keys that expire, and no user's id is ever stored", async () => {
  const queue = queueOn({ prefix: "left" });
  const sent = [];
  redis.server.inject({ kind: "hang", when: (commands) => !sent.push(commands) });
  await queue.enqueue(1, { user: "alice@example.com", id: "order-77" });
  await queue.drain();
  expect(JSON.stringify(sent)).not.toMatch(/alice@|order-77/);
  const keys = await command("KEYS", "left:*");
  expect(keys.length).toBeGreaterThan(0);
  for (const key of keys) {
    expect(key).toMatch(/^left:\{queue:q\}:(result|receipt):/);
    expect(await command("PTTL", key)).toBeGreaterThan(0);
  }
});

test("a record in a newer format is left as it is, and holds up no other job", async () => {
  const queue = queueOn({ prefix: "newer" });
  const [first, second] = [await queue.enqueue(1), await queue.enqueue(2)];
  await command("HSET", "newer:{queue:q}:jobs", first.id, "2|new");
  await queue.drain();
  expect((await queue.status(second.id)).state).toBe("done");
  await expect(queue.status(first.id)).rejects.toMatchObject({ code: "job-unreadable" });
  expect(await command("HGET", "newer:{queue:q}:jobs", first.id)).toBe("2|new");
  expect((await queue.counts()).delayed).toBe(1);
});

test.for(["due", "running", "jobs", "users"])(
  "with %s of the wrong type, nothing is written",
  async (part) => {
    await command("SET", `${part}:{queue:q}:${part}`, "text");
    const failure = await queueOn({ prefix: part })
      .enqueue("secret", { user: 1 })
      .catch((error) => error);
    expect(failure).toMatchObject({
      code: "store-unavailable",
      message: expect.not.stringContaining("secret"),
    });
    expect(await command("KEYS", `${part}:*`)).toHaveLength(1);
  },
);

describe("on a Redis that refuses TIME and key locking", () => {
  const plain = useRedis({ time: false, keyLocking: false });

  test("jobs run, and a warning says which clock they follow", async () => {
    const events = [];
    const store = jobStoreOn(plain.server);
    const queue = createQueue({ store, name: "q", handler() {}, onEvent: (event) => events.push(event) });
    await queue.enqueue(1);
    await queue.drain();
    expect(events).toMatchObject([{ code: "time-refused" }, { type: "job-done" }]);
  });
});
