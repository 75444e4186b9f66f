import { memoryStore } from "edgeward";
import { afterEach, describe, expect, it, vi } from "vitest";
import { from, guarded } from "../support/app.ts";

/** How many of these callers get a counter of their own. */
async function clientsAmong(callers, options = {}) {
  const api = guarded({ store: memoryStore(), rateLimit: { limit: 1, window: "1h" }, ...options });
  for (const caller of callers) await api.get({ user: null, ...caller });
  return api.runs;
}

afterEach(() => vi.unstubAllGlobals());

it.each([
  [2, "::192.0.2.1", "::192.0.2.2"],
  [2, "64:ff9b::192.0.2.1", "64:ff9b::192.0.2.2"],
  [2, "2001:0:c633:6401:0:63bf:3fff:fdfe", "2001:0:c633:6401:0:63bf:3fff:fdfd"],
  [1, "2002:c000:201:100::1", "2002:c000:201:200::1"],
])("counts %i for peers at %s and %s", async (clients, ...peers) => {
  expect(await clientsAmong(peers.map((peer) => ({ env: from(peer) })))).toBe(clients);
});

it("does not take a tunnel's address for the IPv4 proxy that it names", async () => {
  const callers = ["203.0.113.7", "203.0.113.8"].map((forwarded) => ({
    env: from("2002:a00:1::1"),
    headers: { "x-forwarded-for": forwarded },
  }));
  expect(await clientsAmong(callers, { trustProxy: ["10.0.0.0/8"] })).toBe(1);
});

describe("where the globals look like those of Workers", () => {
  function imitateWorkers() {
    vi.stubGlobal("WebSocketPair", class {});
    vi.stubGlobal("navigator", { userAgent: "Cloudflare-Workers" });
  }

  it.each([
    ["Node's socket", from("198.51.100.1")],
    ["a Unix socket on Node", from(undefined)],
    ["Deno's socket", { remoteAddr: { transport: "tcp", hostname: "198.51.100.1" } }],
    ["a Unix socket on Deno", { remoteAddr: { transport: "unix", path: "app.sock" } }],
  ])("CF-Connecting-IP is ignored beside %s", async (_name, env) => {
    imitateWorkers();
    const callers = ["203.0.113.7", "203.0.113.8"].map((ip) => ({
      env,
      headers: { "cf-connecting-ip": ip },
    }));
    expect(await clientsAmong(callers)).toBe(1);
  });

  it.each([
    [
      "a Pseudo IPv4 address gives way to the true one",
      1,
      ["240.1.1.1", "2001:db8::1"],
      ["255.2.2.2", "2001:db8:0:1::1"],
    ],
    [
      "two clients who were given the same one stay apart",
      2,
      ["240.1.1.1", "2001:db8::1"],
      ["240.1.1.1", "2001:db8:1::1"],
    ],
    [
      "CF-Connecting-IPv6 is ignored beside a real address",
      1,
      ["24.1.1.1", "2001:db8::1"],
      ["24.1.1.1", "2001:db8:1::1"],
    ],
  ])("%s", async (_name, clients, ...pairs) => {
    imitateWorkers();
    const callers = pairs.map(([ip, ipv6]) => ({
      headers: { "cf-connecting-ip": ip, "cf-connecting-ipv6": ipv6 },
    }));
    expect(await clientsAmong(callers)).toBe(clients);
  });

  it("bindings with the names of a server's members are not taken for a socket", async () => {
    imitateWorkers();
    const service = new Proxy({}, { get: () => () => {} });
    const env = { incoming: service, remoteAddr: service };
    const callers = ["203.0.113.7", "203.0.113.8"].map((ip) => ({
      env,
      headers: { "cf-connecting-ip": ip },
    }));
    expect(await clientsAmong(callers)).toBe(2);
  });
});
