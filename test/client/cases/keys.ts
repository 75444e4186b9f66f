import { idempotencyKeyOf } from "edgeward/client";
import { abortAfter, equal, failure, never, refuses, test } from "../../async/portable/kit.ts";
import { POST, reply, reset, scripted, URL, wait } from "./script.ts";

const keyed = { idempotencyKey: true };
const eager = { ...keyed, backoff: { base: 0 } };

test("a retried POST sends the whole body again under the same key, and the next call has another", async () => {
  const api = scripted([reset, reply(503), reply(201)], keyed);
  const response = await api.fetch(URL, POST);
  const key = idempotencyKeyOf(response);
  equal(
    [await response.text(), api.each("body"), api.each("key")],
    ["201", ["order", "order", "order"], [key, key, key]],
  );
  await api.status({ ...POST, method: "PATCH" });
  equal([api.sent[3].key.length, api.sent[3].key === key], [36, false]);
});

test("the caller's own key is kept, and is enough for a retry", async () => {
  for (const options of [keyed, {}]) {
    const api = scripted([reset, reply(201)], options);
    await api.status({ ...POST, headers: { "Idempotency-Key": "mine" } });
    equal(api.each("key"), ["mine", "mine"]);
  }
});

test("a POST or PATCH without a key is never repeated", async () => {
  for (const method of ["POST", "PATCH"]) {
    equal(await scripted([wait(429, "1"), reply(201)]).status({ method }), 429);
    equal((await failure(scripted([reset, reply(201)]).fetch(URL, { method }))).reason, "unsafe");
  }
});

test("GET, PUT and DELETE are repeated, and are given no key", async () => {
  for (const method of ["GET", "PUT", "DELETE"]) {
    const api = scripted([reset, reply(200)], keyed);
    equal([await api.status({ method }), api.each("key")], [200, [null, null]]);
  }
});

test.onRealTime("a stream body is never resent", async () => {
  const api = scripted([reply(503), reply(201)], eager);
  equal(
    [await api.status({ ...POST, body: new Response("order").body, duplex: "half" }), api.each("body")],
    [503, ["order"]],
  );
});

test.onRealTime("a form or a buffer is resent byte for byte, whatever the caller does to it", async () => {
  const form = new FormData();
  form.set("file", new Blob(["order"]), "order.txt");
  const bytes = new TextEncoder().encode("order");
  for (const body of [form, bytes, new URLSearchParams({ a: "order" }), new Blob(["order"])]) {
    const api = scripted([reset, reply(201)], { ...eager, onRetry: () => body === bytes && bytes.fill(0) });
    await api.status({ ...POST, body });
    const [first, second] = api.sent;
    equal([second.body, second.body.includes("order")], [first.body, true]);
    if (body === form) equal(second.body.includes(second.headers.get("content-type").split("=")[1]), true);
  }
});

test.onRealTime("a Request is resent whole, as input or as init, unless its body is over 1 MiB", async () => {
  const request = (body) => new Request(URL, { method: "POST", body, headers: { "x-user": "alice" } });
  for (const args of [
    [undefined, request("order")],
    [request("order"), URL],
  ]) {
    const api = scripted([reset, reply(201)], eager);
    equal(
      [await api.status(...args), api.each("body"), api.sent[1].headers.get("x-user")],
      [201, ["order", "order"], "alice"],
    );
  }
  const api = scripted([reply(503), reply(201)], eager);
  equal([await api.status({}, request("x".repeat(1_048_577))), api.sent[0].body.length], [503, 1_048_577]);
});

test("waiting for a key's first run spends neither attempts nor budget", async () => {
  const running = wait(409, "1");
  const api = scripted([running, running, running, reply(201)], {
    ...keyed,
    maxAttempts: 1,
    budget: { reserve: 0 },
  });
  equal([await api.status(POST), api.each("at")], [201, [0, 1000, 2000, 3000]]);
});

test("that wait ends with the call's time, never spins, and needs Retry-After", async () => {
  const api = scripted([wait(409, "0")], { ...keyed, timeout: 350 });
  equal([await api.status(POST), api.each("at")], [409, [0, 100, 200, 300]]);
  equal(await scripted([reply(409), reset], keyed).status(POST), 409);
});

test("an error tells its call's key, unless it ended several calls", async () => {
  const options = { idempotencyKey: () => "k1", timeout: "1s" };
  equal(idempotencyKeyOf(await failure(scripted([reset], options).fetch(URL, POST))), "k1");
  equal(idempotencyKeyOf(await failure(scripted([never], options).fetch(URL, POST))), "k1");
  const [api, signal] = [scripted([never], keyed), abortAfter(10)];
  await Promise.all([1, 2].map(() => failure(api.fetch(URL, { ...POST, signal }))));
  equal([idempotencyKeyOf(signal.reason), idempotencyKeyOf("text")], [undefined, undefined]);
});

test("a key function that gives no string is refused, and nothing is sent", async () => {
  for (const idempotencyKey of [async () => "k1", () => undefined, () => ""]) {
    const api = scripted([reply(201)], { idempotencyKey });
    await refuses(api.fetch(URL, POST), /idempotencyKey's result must be a string/);
    equal(api.sent.length, 0);
  }
});
