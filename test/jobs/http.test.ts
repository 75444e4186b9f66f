import { memoryStore, StoreError } from "edgeward";
import { accepted, guard, jobRoutes } from "edgeward/hono";
import { createQueue, FatalJobError, memoryJobStore } from "edgeward/jobs";
import { build } from "esbuild";
import { Hono } from "hono";
import { cors } from "hono/cors";
import { expect, test } from "vitest";
import { ROOT } from "../runtimes/support/child.ts";
import { clientOf, outcome, user } from "../support/app.ts";

function api(options = {}) {
  const queue = createQueue({
    store: memoryJobStore(),
    name: "q",
    handler: () => "ok",
    onEvent() {},
    ...options,
  });
  const app = new Hono();
  app.use(guard({ store: memoryStore(), user, idempotency: { releaseOn: [429, 503] } }));
  app.post("/pay", async (c) => accepted(c, queue.enqueue(await c.req.text(), { user: user(c) })));
  app.post("/awaited", async (c) => accepted(c, await queue.enqueue(1), { base: "/pay/" }));
  app.route("/pay", jobRoutes(queue, { user }));
  return { queue, ...clientOf(app) };
}

test("a retried POST with one Idempotency-Key makes one job", async () => {
  const { queue, post } = api();
  const first = await post({ headers: { origin: "https://shop.example" } });
  expect(Object.fromEntries(first.headers)).toMatchObject({
    location: `/pay/${(await first.json()).id}`,
    "retry-after": "1",
    "access-control-expose-headers": expect.stringContaining("Location"),
  });
  const second = await post();
  expect(await outcome(second)).toBe("202 replayed");
  expect(second.headers.get("location")).toBe(first.headers.get("location"));
  expect((await queue.counts()).queued).toBe(1);
});

test("a job's status is its owner's alone, and a job without one is nobody's", async () => {
  const { queue, post, get } = api();
  const path = (await post()).headers.get("location");
  const ownerless = (await post({ path: "/awaited", key: null })).headers.get("location");
  expect((await get({ path })).headers.get("retry-after")).toBe("1");
  await queue.drain();
  expect(await (await get({ path })).json()).toMatchObject({ state: "done", result: "ok" });
  const others = [
    { path, user: "bob" },
    { path, user: null },
    { path: ownerless, user: null },
    { path: "/pay/x" },
  ];
  for (const other of others) expect(await outcome(get(other))).toBe("404 job-not-found");
});

test("a dead job's status holds no error text", async () => {
  const { queue, post, get } = api({ handler: () => Promise.reject(new FatalJobError("db password")) });
  const { id } = await (await post()).json();
  await queue.drain();
  expect(await (await get({ path: `/pay/${id}` })).json()).toEqual({ id, state: "dead", attempts: 1 });
});

test("each limit has its refusal, and the key works once there is room", async () => {
  const { queue, post } = api({ maxBacklog: 2, maxPerUser: 1 });
  await post({ key: null });
  await post({ key: null, user: "bob" });
  for (const [request, expected] of [
    [{}, "429 too-many-jobs"],
    [{ user: "carol" }, "503 queue-full"],
    [{ path: "/awaited" }, "503 queue-full"],
  ]) {
    const response = await post(request);
    expect(await outcome(response)).toBe(expected);
    expect(Number(response.headers.get("retry-after"))).toBeGreaterThanOrEqual(5);
  }
  expect(await outcome(post({ key: null, body: "x".repeat(70_000) }))).toBe("413 payload-too-large");
  await queue.drain();
  expect(await outcome(post())).toBe("202");
});

test("a job that was not written gets no 202", async () => {
  const enqueue = () => Promise.reject(new StoreError("timeout", "slow"));
  expect(await outcome(api({ store: { ...memoryJobStore(), enqueue } }).post())).toBe(
    "503 store-unavailable",
  );
});

test("no job code enters a bundle of the guard, the Redis store and the adapters", async () => {
  const contents = `export { guard } from "edgeward/hono"; export { redisStore } from "edgeward/redis";
    export { worker } from "edgeward/cloudflare"; export { serve } from "edgeward/deno";
    export { serve as serveNode } from "edgeward/node";`;
  const settings = { bundle: true, write: false, metafile: true, format: "esm", platform: "node" } as const;
  const { metafile } = await build({ stdin: { contents, resolveDir: ROOT }, ...settings });
  const inputs = Object.entries(Object.values(metafile.outputs)[0].inputs);
  const kept = inputs.filter(([, { bytesInOutput }]) => bytesInOutput > 0).map(([path]) => path);
  expect(kept).toContain("src/hosts/hono/guard.ts");
  expect(kept.filter((path) => path.includes("jobs"))).toEqual([]);
});

test("a 202 exposes its fields beside those that cors() exposes", async () => {
  const app = new Hono().use(cors({ exposeHeaders: ["X-Own"] }));
  app.post("/pay", (c) => accepted(c, { id: "a".repeat(32) }));
  const response = await clientOf(app).post({ headers: { origin: "https://shop.example" } });
  expect(response.headers.get("access-control-expose-headers")).toBe("X-Own, Location, Retry-After");
});
