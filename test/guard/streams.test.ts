/** A response with a key that is still being written after 100 ms. */
import { memoryStore } from "edgeward";
import { idempotency, timeout } from "edgeward/hono";
import { Hono } from "hono";
import { expect, it } from "vitest";
import { clientOf, guarded, outcome, user } from "../support/app.ts";
import { onBothStores } from "../support/stores.ts";
import { advance, gate, idle, tracked, useFakeTime } from "../support/time.ts";

useFakeTime();

function pipe() {
  const state = { isCancelled: false };
  const readable = new ReadableStream({
    start: (controller) => void Object.assign(state, { controller }),
    cancel: () => void Object.assign(state, { isCancelled: true }),
  });
  return Object.assign(state, {
    readable,
    write: (text) => state.controller.enqueue(Buffer.from(text)),
    end: () => state.controller.close(),
  });
}

/** Reads a response as a client would. `seen` has what has arrived, and then "end" or "error". */
function watch(response) {
  const reader = response.body.getReader();
  const seen = [];
  (async () => {
    for (let read = await reader.read(); !read.done; read = await reader.read())
      seen.push(`${Buffer.from(read.value)}`);
    seen.push("end");
  })().catch(() => seen.push("error"));
  return { seen, leave: () => reader.cancel() };
}

async function start(store, { headers, ...options } = {}) {
  const body = pipe();
  const handler = (c) => {
    body.state = c.var.guard;
    return new Response(body.readable, { status: 201, headers });
  };
  const api = guarded(
    { store, timeout: { after: 1500, grace: "5s" }, idempotency: true, ...options },
    handler,
  );
  const first = api.post();
  body.write("1\n");
  await advance(100);
  return { api, body, first: await first };
}

onBothStores((makeStore) => {
  it("sends lines as they are written, past the timeout, and gives the retry all of them", async () => {
    const { api, body, first } = await start(makeStore());
    const { seen } = watch(first);
    await advance(1200);
    expect([first.status, seen, await outcome(api.post())]).toEqual([
      201,
      ["1\n"],
      "409 idempotency-key-in-use",
    ]);
    body.write("2\n");
    await advance(1200);
    expect(seen).toEqual(["1\n", "2\n"]);
    body.end();
    await idle();
    const retry = await api.post();
    expect([seen.at(-1), await outcome(retry), await retry.text(), api.runs]).toEqual([
      "end",
      "201 replayed",
      "1\n2\n",
      1,
    ]);
  });

  it.each([
    ["reads nothing", () => {}],
    ["leaves", (first) => first.body.cancel()],
  ])("records the whole body for a client that %s", async (_name, behave) => {
    const { api, body, first } = await start(makeStore());
    await behave(first);
    await advance(2000);
    for (const line of ["2\n", "3\n", "4\n"]) body.write(line);
    body.end();
    await idle();
    expect(await (await api.post()).text()).toBe("1\n2\n3\n4\n");
  });

  it("stops the work, and stores the 410, a grace after the client has left", async () => {
    const { api, body, first } = await start(makeStore());
    await first.body.cancel();
    await advance(4999);
    expect(body.state.signal.aborted).toBe(false);
    await advance(101);
    expect([body.state.signal.aborted, body.isCancelled]).toEqual([true, true]);
    expect(await outcome(api.post())).toBe("410 idempotency-response-unavailable");
  });

  it.each([
    ["fails", ({ controller }) => controller.error(new Error("broken")), ["1\n", "error"]],
    [
      "overflows",
      (body) => [body.write("x".repeat(20)), body.write("y"), body.end()],
      ["1\n", "x".repeat(20), "y", "end"],
    ],
    [
      "outlasts the grace",
      (body) => advance(6600).then(() => [body.write("2\n"), body.end()]),
      ["1\n", "2\n", "end"],
    ],
  ])("stores the 410, and never a cut body, for a stream that %s", async (_name, behave, expected) => {
    const { api, body, first } = await start(makeStore(), { idempotency: { maxResponseBytes: 10 } });
    const { seen } = watch(first);
    await idle();
    await behave(body);
    await idle();
    expect([seen, await outcome(api.post()), api.runs]).toEqual([
      expected,
      "410 idempotency-response-unavailable",
      1,
    ]);
  });

  it("stores the 410 for a stream whose writer ends it when its signal aborts", async () => {
    const { api, body, first } = await start(makeStore());
    body.state.signal.addEventListener("abort", body.end);
    watch(first);
    await advance(7000);
    expect(await outcome(api.post())).toBe("410 idempotency-response-unavailable");
  });

  it("holds its permit until the stream has been recorded", async () => {
    const { api, body } = await start(makeStore(), { rateLimit: { concurrency: 1 } });
    expect(await outcome(api.post({ key: "k2" }))).toBe("429 rate-limited");
    body.end();
    await idle();
    await api.post({ key: "k2" });
    expect(api.runs).toBe(2);
  });

  it("frees the key of a stream whose writer releases it", async () => {
    const { api, body } = await start(makeStore());
    body.state.idempotency.release();
    body.end();
    await idle();
    expect(api.eventsOf("settled")[0].outcome).toBe("released");
  });

  it.each([
    ["outside", (store) => [timeout(1500), idempotency({ store, user })]],
    ["inside", (store) => [idempotency({ store, user }), timeout(1500)]],
  ])("records a stream that starts after the 504 of a timeout %s", async (_name, mount) => {
    const [body, running] = [pipe(), gate()];
    const app = new Hono()
      .use(...mount(makeStore()))
      .post("*", () => running.pass().then(() => new Response(body.readable)));
    const { post } = clientOf(app);
    const first = post();
    await advance(1500);
    running.open();
    body.write("1\n");
    await advance(1000);
    body.write("2\n");
    body.end();
    await idle();
    expect([await outcome(first), await (await post()).text()]).toEqual(["504 timeout", "1\n2\n"]);
  });
});

it.each([
  ["its end", {}, ["1\n", "2\n"]],
  ["its last chunk, under Content-Length", { "content-length": "4" }, ["1\n"]],
])("holds back %s until the body is saved", async (_name, headers, beforeSave) => {
  const store = tracked(memoryStore());
  const saving = gate();
  const slow = { ...store, settle: (...args) => saving.pass().then(() => store.settle(...args)) };
  const { body, first } = await start(slow, { headers });
  const { seen } = watch(first);
  body.write("2\n");
  body.end();
  await idle();
  expect(seen).toEqual(beforeSave);
  saving.open();
  await idle();
  expect(seen).toEqual(["1\n", "2\n", "end"]);
});
