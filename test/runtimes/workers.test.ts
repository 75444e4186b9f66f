/** The limits that only Workers has. */
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { until } from "../support/until.ts";
import { send } from "./support/http.ts";
import { recordCalls, useStage } from "./support/stage.ts";

const MAX_CALLS = 25;
const stage = useStage(["workerd"]);

/** A call whose guard has a store of its own, and a list of that store's calls to Redis. */
function watched(handler, options = {}) {
  const prefix = randomUUID();
  const call = stage.call(stage.servers.workerd, handler, { prefix, ...options });
  return { ...call, prefix, calls: recordCalls(stage.redis, prefix) };
}

describe.concurrent("on workerd", () => {
  test("these tests run without Node compatibility", async () => {
    expect((await watched("globals").send()).json).toEqual({ process: "undefined", Buffer: "undefined" });
  });

  test("a handler that outlasts 30 renewals makes at most 25 store calls, and is not run twice", async () => {
    const leaseMs = 300;
    const call = watched("gated", { idempotency: { lease: leaseMs, onAbandoned: "rerun" } });
    const first = call.send();
    await call.gate.reached();
    // The handler's length is what is tested: three renewals are due in each lease.
    await sleep(10 * leaseMs);
    await until(() => call.calls.length > 10);
    expect((await call.send()).json.code).toBe("idempotency-key-in-use");
    call.gate.open();

    const { json } = await first;
    // One of the calls was the duplicate's.
    expect(call.calls.length - 1).toBeLessThanOrEqual(MAX_CALLS);
    expect(await call.send()).toMatchObject({ status: 201, replayed: true, json });
    expect(await call.runs()).toBe(1);
  });

  test("a duplicate that waits in vain makes at most 25 store calls, and gets a 409", async () => {
    const call = watched("gated", { idempotency: { wait: "3s", lease: "1m" } });
    const first = call.send();
    await call.gate.reached();
    call.calls.length = 0;
    expect((await call.send()).json.code).toBe("idempotency-key-in-use");
    expect(call.calls.length).toBeGreaterThan(1);
    expect(call.calls.length).toBeLessThanOrEqual(MAX_CALLS);
    call.gate.open();
    expect((await first).status).toBe(201);
  });

  test("concurrent requests never share a call to Redis", async () => {
    const call = watched("quick", { keyed: false });
    const answers = await Promise.all(Array.from({ length: 20 }, () => call.send()));
    expect(answers.map(({ status }) => status)).toEqual(Array(20).fill(201));
    expect(call.calls.length).toBeGreaterThanOrEqual(20);
    expect(call.calls.filter((commands) => commands.length > 1)).toEqual([]);
  });

  test.for(["guard", "createGuard"])("%s calls its store function once in an isolate", async (mount) => {
    const call = watched("quick", { mount });
    await Promise.all(Array.from({ length: 10 }, () => call.send()));
    expect((await send(`${stage.servers.workerd.url}/runs/${call.prefix}`, { method: "GET" })).json).toBe(1);
  });
});
