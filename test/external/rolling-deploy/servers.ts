/** Under `edgeward/node`, bodies are read from Node's own streams. The records have to be the same ones. */
import { afterAll, beforeAll, expect, it } from "vitest";
import { clientOf, outcome } from "../../support/app.ts";
import { REQUESTS } from "./requests.ts";

type Client = ReturnType<typeof clientOf>;

const contentOf = async (response) => ({
  charge: response.headers.get("x-charge"),
  body: Buffer.from(await response.arrayBuffer()).toString("base64"),
});

export function checkServers(deploy) {
  let children = [];
  let writer: Client, reader: Client;

  beforeAll(async () => {
    const { first, second } = deploy();
    children = [first, second].map((version) => version.start("server.js"));
    [writer, reader] = await Promise.all(
      children.map(async (child) => {
        const [, url] = await child.printed(/^listening on (.*)\n/m);
        return clientOf({ request: (path, init) => fetch(url + path, init) });
      }),
    );
  });
  afterAll(() => Promise.all(children.map((child) => child.stop())));

  it.each(Object.keys(REQUESTS))("replays a request with %s, and counts it once", async (kind) => {
    const [request, retry, different] = REQUESTS[kind];
    const original = await contentOf(await writer.post(request));
    expect(original.charge).toMatch(/^[0-9a-f]{64}$/);

    const replay = await reader.post(retry);
    expect([await outcome(replay), await contentOf(replay)]).toEqual(["201 replayed", original]);
    expect(await outcome(reader.post(different))).toBe("422 idempotency-key-reused");
    expect(await outcome(deploy().second.service({ idempotency: true }).post(retry))).toBe("201 replayed");
    expect((await reader.post({ key: "k2" })).headers.get("ratelimit")).toContain(";r=98");
  });
}
