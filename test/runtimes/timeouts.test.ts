/** What becomes of work that outlives its deadline or its client, on each runtime and under each mounting. */
import { describe, expect, test } from "vitest";
import { MOUNTS } from "./fixtures/mounts.ts";
import { RUNTIMES } from "./launch.ts";
import { retry } from "./support/http.ts";
import { useStage } from "./support/stage.ts";

const stage = useStage(RUNTIMES);
const cases = RUNTIMES.flatMap((runtime) => Object.keys(MOUNTS).map((mount) => [runtime, mount]));

describe.concurrent.each(cases)("on %s, mounted as %s", (runtime, mount) => {
  const server = () => stage.servers[runtime];

  test("a retry after a 504 gets the real 201, from a run that could still read its request", async () => {
    const [call, answer] = await stage.timeOut(server(), "gated", { mount });
    expect(answer).toMatchObject({ status: 504, json: { code: "timeout" }, headers: { "retry-after": "1" } });
    expect(answer.headers["access-control-expose-headers"]).toMatch(/retry-after/i);
    if (mount !== "createGuard") expect(answer.headers["access-control-allow-origin"]).toBe("*");

    call.gate.open();
    expect(await retry(call.send)).toMatchObject({
      status: 201,
      replayed: true,
      json: { user: call.id, body: { amount: 5 }, wasAborted: false },
    });
    expect(await call.runs()).toBe(1);
  });

  test("a retry after a disconnect gets the real 201", async () => {
    const call = stage.call(server(), "gated", { mount });
    const first = call.begin();
    await call.gate.reached();
    first.disconnect();
    expect((await call.send()).json.code).toBe("idempotency-key-in-use");

    call.gate.open();
    expect(await retry(call.send)).toMatchObject({
      status: 201,
      replayed: true,
      json: { user: call.id, body: { amount: 5 }, wasAborted: false },
    });
    expect(await call.runs()).toBe(1);
  });

  test("without a key, the signal aborts at the deadline", async () => {
    const [call, answer] = await stage.timeOut(server(), "cancellable", { mount, keyed: false });
    expect(answer.status).toBe(504);
    expect(answer.headers).not.toHaveProperty("retry-after");
    expect(await call.gate.report()).toEqual({ reason: "TimeoutError" });
  });

  test("without a key, the signal aborts when the client goes away", async () => {
    const call = stage.call(server(), "cancellable", { mount, keyed: false });
    const request = call.begin();
    await call.gate.reached();
    request.disconnect();
    expect(await call.gate.report()).toEqual({ reason: "AbortError" });
  });

  test.for([
    ["with", true],
    ["without", false],
  ])("%s a key, the signal does not abort after a successful response", async ([, keyed]) => {
    const call = stage.call(server(), "lingering", { mount, keyed });
    expect((await call.send()).status).toBe(200);
    call.gate.open();
    expect(await call.gate.report()).toEqual({ isAborted: false });
  });
});
