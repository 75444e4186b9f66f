/** What the guard makes of a request on each runtime: its address, its body, and its duplicates. */
import { randomUUID } from "node:crypto";
import { describe, expect, test } from "vitest";
import { until } from "../support/until.ts";
import { RUNTIMES } from "./launch.ts";
import { recordCalls, useStage } from "./support/stage.ts";

const stage = useStage(RUNTIMES);
const cases = RUNTIMES.flatMap((runtime) => ["guard", "createGuard"].map((mount) => [runtime, mount]));

describe.concurrent.each(cases)("on %s, mounted as %s", (runtime, mount) => {
  const server = () => stage.servers[runtime];

  test("a client is counted by its true address, whatever its headers claim", async () => {
    const rateLimit = { name: randomUUID(), scope: "ip", limit: 1, window: "1h" };
    const status = async (headers, trustProxy = 0) =>
      (await stage.call(server(), "quick", { mount, keyed: false, rateLimit, trustProxy, headers }).send())
        .status;

    expect(await status({ "X-Forwarded-For": "203.0.113.1" })).toBe(201);
    expect(await status({ "X-Forwarded-For": "203.0.113.2" })).toBe(429);
    // On Workers this header is the platform's own word.
    expect(await status({ "CF-Connecting-IP": "203.0.113.3" })).toBe(runtime === "workerd" ? 201 : 429);
    // A guard that trusts a proxy can be told an address, which shows whose counter is full.
    expect(await status({ "X-Forwarded-For": "127.0.0.1" }, 1)).toBe(429);
    expect(await status({ "X-Forwarded-For": "203.0.113.1" }, 1)).toBe(201);
  });

  test.for([
    ["declared", "x".repeat(4000)],
    ["chunked", Array(8).fill("x".repeat(500))],
  ])("an oversized %s body gets a 413, and leaves its key free", async ([, body]) => {
    const call = stage.call(server(), "quick", { mount, idempotency: { maxRequestBytes: 1000 } });
    expect(await call.send({ body })).toMatchObject({ status: 413, json: { code: "request-too-large" } });
    expect(await call.send()).toMatchObject({ status: 201, replayed: false });
  });

  test("with wait, 20 concurrent duplicates all get the result of one run", async () => {
    const prefix = randomUUID();
    const calls = recordCalls(stage.redis, prefix);
    const call = stage.call(server(), "gated", { mount, prefix, idempotency: { wait: "10s", lease: "1m" } });
    const first = call.send();
    await call.gate.reached();
    const before = calls.flat().length;
    const duplicates = Array.from({ length: 20 }, () => call.send());
    await until(() => calls.flat().length > before + 20);
    call.gate.open();

    const { json } = await first;
    for (const answer of await Promise.all(duplicates))
      expect(answer).toMatchObject({ status: 201, replayed: true, json });
    expect(call.gate.arrivals).toBe(1);
  });
});

describe.concurrent.each([
  ["JSON", "application/json", '{"note":"café ☕","amount":1.50}'],
  ["form", "application/x-www-form-urlencoded", "note=caf%C3%A9&amount=1"],
  [
    "multipart",
    "multipart/form-data; boundary=b",
    '--b\r\nContent-Disposition: form-data; name="a"\r\n\r\n1\r\n--b--',
  ],
  ["large binary", "application/octet-stream", Buffer.alloc(200_000, 0xfe)],
  ["empty", "text/plain", ""],
])("with a %s body", (_name, type, body) => {
  const options = { body, headers: { "Content-Type": type } };

  test("every runtime derives the same downstreamKey", async () => {
    const call = stage.call(undefined, "released", options);
    const answers = [];
    for (const runtime of RUNTIMES) answers.push(await call.send({ to: stage.servers[runtime] }));
    expect(answers[0].json.downstreamKey).toMatch(/^[\da-f]{64}$/);
    for (const answer of answers)
      expect(answer).toMatchObject({
        replayed: false,
        json: { downstreamKey: answers[0].json.downstreamKey },
      });
  });

  test.for(RUNTIMES)("a first call on %s is known to every runtime", async (runtime) => {
    const call = stage.call(stage.servers[runtime], "quick", options);
    const { json } = await call.send();
    for (const to of Object.values(stage.servers)) {
      expect(await call.send({ to })).toMatchObject({ status: 201, replayed: true, json });
      expect((await call.send({ to, body: "other" })).status).toBe(422);
    }
  });
});
