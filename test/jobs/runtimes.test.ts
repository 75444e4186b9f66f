/** The drivers on real Node, Deno and workerd, over HTTP Redis. */
import { once } from "node:events";
import { createServer } from "node:http";
import { createQueue } from "edgeward/jobs";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { RUNTIMES } from "../runtimes/launch.ts";
import { run } from "../runtimes/support/child.ts";
import { recordCalls, useStage } from "../runtimes/support/stage.ts";
import { until } from "../support/time.ts";
import { jobStoreOn } from "./support.ts";

const stage = useStage();
const servers = {};
const queueOf = (prefix) => createQueue({ store: jobStoreOn(stage.redis, { prefix }), name: "doubles" });
const post = (url, job) => fetch(`${url}/jobs`, { method: "POST", body: JSON.stringify(job) });

beforeAll(() =>
  Promise.all(
    RUNTIMES.map(async (runtime) => {
      const entry = `test/jobs/fixtures/${runtime === "workerd" ? "worker" : "server"}.ts`;
      servers[runtime] = await stage.launchEntry(runtime, entry, { PREFIX: runtime });
    }),
  ),
);

async function expectDone(url, progress) {
  const response = await post(url, { value: 21 });
  expect([response.status, response.headers.get("retry-after")]).toEqual([202, "1"]);
  const status = await until(async () => {
    const body = await (await fetch(url + response.headers.get("location"))).json();
    return body.state === "done" && body;
  });
  expect(status).toMatchObject({ attempts: 1, progress, result: 42 });
}

test.for(RUNTIMES)("on %s a job goes from 202 to done", (runtime) =>
  expectDone(servers[runtime].url, runtime === "workerd" ? "workerd" : "half"),
);

test("on workerd each cron run stays within its subrequests, and together they clear a backlog", async () => {
  const { url } = await stage.launchEntry("workerd", "test/jobs/fixtures/worker.ts", { PREFIX: "cron" });
  const queue = queueOf("cron");
  const jobs = await Promise.all(Array.from({ length: 20 }, (_, value) => queue.enqueue({ value })));
  await stage.redis.command("SCRIPT", "FLUSH");
  const calls = recordCalls(stage.redis, "cron:{");
  let runs = 0;
  for (; (await queue.counts()).queued > 0; runs++) {
    calls.length = 0;
    expect((await fetch(`${url}/cron`)).status).toBe(200);
    expect(calls.length).toBeLessThanOrEqual(30);
    expect((await queue.counts()).running).toBe(0);
  }
  expect(runs).toBeGreaterThan(1);
  for (const { id } of jobs) expect(await queue.status(id)).toMatchObject({ state: "done", attempts: 1 });
});

test("on workerd a drain runs five jobs at once, which leaves a connection for renewals", async () => {
  const held = [];
  const gate = createServer((_request, response) => held.push(response)).listen(0, "127.0.0.1");
  onTestFinished(() => void gate.close().closeAllConnections());
  await once(gate, "listening");
  const { url } = await stage.launchEntry("workerd", "test/jobs/fixtures/busy-worker.ts", { PREFIX: "six" });
  const queue = queueOf("six");
  for (let job = 0; job < 8; job++) await queue.enqueue(`http://127.0.0.1:${gate.address().port}`);

  const draining = fetch(url);
  await until(() => held.length >= 5);
  expect(await queue.counts()).toMatchObject({ running: 5, queued: 3 });
  gate.on("request", (_request, response) => response.end());
  for (const response of held) response.end();
  expect(await (await draining).json()).toMatchObject({ done: 8, lost: 0 });
});

test("with Deno.cron, Deno takes the registration, runs jobs and stops", async () => {
  const { url, token } = stage.redis;
  const env = { UPSTASH_REDIS_REST_URL: url, UPSTASH_REDIS_REST_TOKEN: token, PREFIX: "deno-cron" };
  const flags = ["--unstable-cron", "--allow-net", "--allow-env", "--allow-read"];
  const child = run(["node_modules/.bin/deno", "run", ...flags, "test/jobs/fixtures/server.ts"], env);
  onTestFinished(child.stop);
  await expectDone((await child.printed(/http:\S+(?=\s)/))[0], "half");
  child.kill("SIGTERM");
  expect(await child.exited).toBe(0);
});

test.for(["node", "deno"])("on %s a shutdown waits for the job that is running", async (runtime) => {
  const gate = createServer().listen(0, "127.0.0.1");
  onTestFinished(() => void gate.close().closeAllConnections());
  await once(gate, "listening");
  const { url, kill, exited } = servers[runtime];
  const reached = once(gate, "request");
  const { id } = await (
    await post(url, { value: 1, gate: `http://127.0.0.1:${gate.address().port}` })
  ).json();
  const [, response] = await reached;
  kill("SIGTERM");
  await until(() =>
    fetch(url).then(
      ({ body }) => body?.cancel(),
      () => true,
    ),
  );
  response.end();
  expect(await exited).toBe(0);
  expect(await queueOf(runtime).status(id)).toMatchObject({ state: "done", attempts: 1 });
});
