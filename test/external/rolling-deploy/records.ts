/** The second version replays what the first one stored. */
import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import { expect, it, vi } from "vitest";
import { outcome } from "../../support/app.ts";
import { until } from "../../support/time.ts";
import { bytes, REQUESTS } from "./requests.ts";

const LINES = ['{"line":1}\n', '{"line":"é"}\n', '{"line":3}\n'];

async function* slowLines() {
  for (const line of LINES) {
    yield Buffer.from(line);
    await sleep(150);
  }
}

/** For each kind: the body, the headers, and how the handler sends that body if it is not in one piece. */
const RESPONSES = {
  text: ["reçu n° 1", { "content-type": "text/plain; charset=utf-8", location: "/payments/1" }],
  empty: ["", {}],
  binary: [bytes(300), { "content-type": "image/png" }],
  gzip: [gzipSync("receipt ".repeat(100)), { "content-type": "text/plain", "content-encoding": "gzip" }],
  "17 KiB text": ["é|".repeat(5800), { "content-type": "text/plain" }],
  "600 KiB text": ["é|".repeat(204_800), { "content-type": "text/plain" }],
  "600 KiB binary": [bytes(614_400), { "content-type": "image/png" }],
  streamed: [
    LINES.join(""),
    { "content-type": "application/x-ndjson" },
    () => ReadableStream.from(slowLines()),
  ],
};

const sha256 = (body) => createHash("sha256").update(body).digest("hex");
const bodyHash = async (response) => sha256(new Uint8Array(await response.arrayBuffer()));

export function checkRecords(deploy) {
  it.each(Object.keys(REQUESTS))("replays a request with %s, and derives its downstreamKey", async (kind) => {
    const { first, second, redis } = deploy();
    const [request, retry, different] = REQUESTS[kind];
    const handler = (c) => c.json({ charge: c.var.guard.idempotency.downstreamKey("charge") }, 201);
    const [writer, reader] = [first, second].map((version) =>
      version.service({ idempotency: true }, handler),
    );

    const original = await (await writer.post(request)).json();
    expect(original.charge).toMatch(/^[0-9a-f]{64}$/);
    const replay = await reader.post(retry);
    expect([await outcome(replay), await replay.json()]).toEqual(["201 replayed", original]);
    expect(await outcome(reader.post(different))).toBe("422 idempotency-key-reused");
    expect(reader.runs).toEqual([]);

    // With the record gone, the second version has to derive the same key from the request alone.
    await redis.command("FLUSHALL");
    const rerun = await reader.post(retry);
    expect([await outcome(rerun), await rerun.json()]).toEqual(["201", original]);
  });

  it.each([
    ["an anonymous caller", { anonymous: true }, { user: null }],
    ["a fingerprint function", { fingerprint: () => ({ order: 7 }) }, {}],
    ["no fingerprint", { fingerprint: false }, {}],
  ])("replays under %s", async (_, idempotency, request) => {
    const { first, second } = deploy();
    expect(await outcome(first.service({ idempotency }).post(request))).toBe("201");
    expect(await outcome(second.service({ idempotency }).post(request))).toBe("201 replayed");
  });

  it.each(Object.keys(RESPONSES))("replays a response that is %s", async (kind) => {
    const { first, second } = deploy();
    const [body, headers, send = () => body] = RESPONSES[kind];
    const writer = first.service({ idempotency: true }, () => new Response(send(), { status: 201, headers }));
    expect(await bodyHash(await writer.post())).toBe(sha256(body));

    const replay = await second.service({ idempotency: true }).post();
    expect([await outcome(replay), await bodyHash(replay)]).toEqual(["201 replayed", sha256(body)]);
    expect(Object.fromEntries(replay.headers)).toMatchObject(headers);
  });

  it.each([
    ["too large", "x".repeat(2000), "text/plain"],
    ["an event stream", "data: 1\n\n", "text/event-stream"],
  ])("answers 410 for a response that was %s", async (_, body, type) => {
    const { first, second } = deploy();
    const init = { status: 202, headers: { "content-type": type, location: "/exports/1" } };
    const writer = first.service({ idempotency: { maxResponseBytes: 1000 } }, () => new Response(body, init));
    expect(await (await writer.post()).text()).toBe(body);
    await until(writer.settlement);

    const reader = second.service({ idempotency: true });
    const [theirs, ours] = [await reader.post(), await writer.post()];
    const problem = await theirs.json();
    expect([theirs.status, reader.runs]).toEqual([410, []]);
    expect(problem).toMatchObject({ code: "idempotency-response-unavailable", originalStatus: 202 });
    expect([problem, theirs.headers.get("location")]).toEqual([
      await ours.json(),
      ours.headers.get("location"),
    ]);
  });

  const runOnce = (version, work, input = { to: "alice" }) =>
    version.edgeward.runOnce({ store: version.store(), key: "mail-1", input }, work);

  it("replays the value of runOnce, and derives its downstreamKey", async () => {
    const { first, second, redis } = deploy();
    const send = ({ downstreamKey }) => ({ sent: [downstreamKey(), downstreamKey("mail")] });
    const { value } = await runOnce(first, send);
    expect(await runOnce(second, send)).toEqual({ value, replayed: true });
    await expect(runOnce(second, send, { to: "bob" })).rejects.toMatchObject({
      code: "idempotency-key-reused",
    });
    await redis.command("FLUSHALL");
    expect(await runOnce(second, send)).toEqual({ value, replayed: false });
  });

  it("replays the failure of runOnce", async () => {
    const { first, second } = deploy();
    const work = vi.fn(() => Promise.reject(new Error("mailbox full")));
    await expect(runOnce(first, work)).rejects.toThrow("mailbox full");
    await expect(runOnce(second, work)).rejects.toThrow("mailbox full");
    expect(work).toHaveBeenCalledOnce();
  });

  it("inspects and forgets a record", async () => {
    const { first, second } = deploy();
    const name = { user: "alice", key: "k1" };
    const writer = first.service({ idempotency: true });
    await writer.post();
    const { state, attempt, response, downstreamKey } = await second.records().inspect(name);
    expect([state, attempt, response.status]).toEqual(["finished", 1, 201]);
    expect(downstreamKey("charge")).toBe(writer.runs[0].downstreamKey("charge"));
    expect(await second.records().forget(name, { force: true })).toBe(true);
    expect(await outcome(writer.post())).toBe("201");
  });
}
