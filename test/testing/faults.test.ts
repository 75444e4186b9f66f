import type { Fault } from "edgeward/testing";
import { expect, test } from "vitest";
import { eventually } from "../support/time.ts";
import { ownRedis, post, request, result, sharedRedis } from "./support.ts";

const redis = sharedRedis();
const INCR = ["INCR", "n"];
const applied = async () => Number(await redis().command("GET", "n"));

test("counts are a snapshot of requests and their commands, faulted and refused ones too", async () => {
  const before = redis().counts;
  await post(redis(), [INCR, INCR], "/pipeline");
  await post({ url: redis().url, token: "wrong" }, INCR);
  redis().inject({ kind: "fail" });
  await post(redis(), [INCR, INCR], "/multi-exec");
  expect(redis().counts).toEqual({ roundTrips: 3, commands: 5 });
  expect(before).toEqual({ roundTrips: 0, commands: 0 });
});

test("command() is not counted, meets no fault, and throws Redis's errors", async () => {
  redis().inject({ kind: "hang" });
  expect(await redis().command("ECHO", "é😀")).toBe("é😀");
  await expect(redis().command("GET")).rejects.toMatchObject({ code: "redis-command-failed" });
  expect(redis().counts).toEqual({ roundTrips: 0, commands: 0 });
});

test("a delayed request is applied and answered", async () => {
  redis().inject({ kind: "delay", ms: 5 });
  expect(await result(redis(), ...INCR)).toBe(1);
});

test("a delayed request is applied even when its caller has hung up", async () => {
  const caller = new AbortController();
  const when = () => {
    caller.abort();
    return true;
  };
  redis().inject({ kind: "delay", ms: 30, when });
  await expect(post(redis(), INCR, "/", { signal: caller.signal })).rejects.toThrow();
  await eventually(applied).toBe(1);
});

test("a hung request is never applied, and heal() ends it and the fault", async () => {
  redis().inject({ kind: "hang" });
  const outcome = post(redis(), INCR).catch(() => "destroyed");
  await eventually(() => redis().counts.roundTrips).toBe(1);
  redis().heal();
  expect(await outcome).toBe("destroyed");
  expect(await result(redis(), ...INCR)).toBe(1);
});

test.each<Fault>([{ kind: "hang" }, { kind: "delay", ms: "1h" }])(
  "close() ends a request held by a $kind",
  async (fault) => {
    const own = await ownRedis();
    own.inject(fault);
    const outcome = post(own, INCR).catch(() => "destroyed");
    await eventually(() => own.counts.roundTrips).toBe(1);
    expect(await own.command("GET", "n")).toBeNull();
    await own.close();
    expect(await outcome).toBe("destroyed");
  },
);

test("a failed request is not applied, and faults take their turns oldest first", async () => {
  redis().inject({ kind: "fail", times: 2 });
  redis().inject({ kind: "fail", status: 200, body: "<html>", times: 1 });
  expect(await post(redis(), INCR)).toEqual({ status: 500, json: { error: "ERR injected failure" } });
  expect((await post(redis(), INCR)).status).toBe(500);
  const response = await request(redis(), "/incr/n");
  expect([response.status, await response.text()]).toEqual([200, "<html>"]);
  expect(await result(redis(), ...INCR)).toBe(1);
});

test("a dropped request is applied once, and gets no reply", async () => {
  redis().inject({ kind: "drop" });
  await expect(post(redis(), INCR)).rejects.toThrow();
  expect(await applied()).toBe(1);
});

test("when sees the commands as text, and only a match uses up times", async () => {
  const seen: string[][][] = [];
  redis().inject({ kind: "fail", times: 1, when: (commands) => seen.push(commands) === 2 });
  expect((await post(redis(), ["incrby", "n", 2])).status).toBe(200);
  expect((await post(redis(), [INCR], "/pipeline")).status).toBe(500);
  expect(seen).toEqual([[["incrby", "n", "2"]], [INCR]]);
});

test("a when that throws gives a 500 with its message", async () => {
  redis().inject({
    kind: "drop",
    when: () => {
      throw new Error("typo");
    },
  });
  expect(await post(redis(), INCR)).toEqual({ status: 500, json: { error: "ERR Error: typo" } });
});

test("a removed fault affects nothing", async () => {
  redis().inject({ kind: "fail" })();
  expect(await result(redis(), ...INCR)).toBe(1);
});

test.each([
  [{}, /kind must be one of/],
  [{ kind: "delay" }, /ms must be a duration/],
  [{ kind: "hang", ms: 5 }, /each name in a hang fault/],
  [{ kind: "drop", times: 0 }, /times must be/],
  [{ kind: "fail", status: 42 }, /status must be/],
])("the fault %j is refused with its cause", (fault, message) => {
  expect(() => redis().inject(fault as Fault)).toThrow(message);
});
