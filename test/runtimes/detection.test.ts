/** Runtimes that look like others. */
import { createHash } from "node:crypto";
import { build } from "esbuild";
import { Miniflare } from "miniflare";
import { afterEach, expect, it, vi } from "vitest";
import { from, guarded, outcome } from "../support/app.ts";
import { useRedis } from "../support/stores.ts";
import { ROOT } from "./support/child.ts";

const redis = useRedis();
afterEach(() => vi.unstubAllGlobals());

async function bundle(contents, options) {
  const { outputFiles } = await build({
    stdin: { contents, resolveDir: ROOT },
    tsconfig: `${ROOT}/tsconfig.json`,
    bundle: true,
    write: false,
    ...options,
  });
  return outputFiles[0].text;
}

it("works where Node's functions exist but throw, as on Next.js's edge runtime", async () => {
  const unsupported = vi.fn(() => {
    throw new Error("A Node.js API is used which is not supported in the Edge Runtime.");
  });
  // Only the bundle sees these globals, since Node's own fetch and the local Redis need the real ones.
  const globals = { process: { env: {}, getBuiltinModule: unsupported }, setImmediate: unsupported };
  const code = await bundle(
    'export { createGuard } from "edgeward"; export { redisStore } from "edgeward/redis";',
    { globalName: "edgeward" },
  );
  const edge = new Proxy({}, { get: (_, name) => globals[name] ?? globalThis[name] });
  const load = new Function("globalThis", "process", "setImmediate", `${code}; return edgeward`);
  const { createGuard, redisStore } = load(edge, globals.process, globals.setImmediate);

  const events = [];
  const guard = createGuard({
    store: redisStore({ url: redis.server.url, token: redis.server.token, timeout: "1h" }),
    user: () => "alice",
    rateLimit: { limit: 1, window: "1h" },
    idempotency: true,
    onEvent: (event) => events.push(event.type),
  });
  const body = JSON.stringify(Array(200_000).fill(1));
  const post = (key) => {
    const headers = { "idempotency-key": key, "content-type": "application/json" };
    const request = new Request("http://localhost/pay", { method: "POST", headers, body });
    return outcome(guard(request, () => new Response("paid", { status: 201 })));
  };
  expect([await post("a"), await post("a"), await post("b")]).toEqual([
    "201",
    "201 replayed",
    "429 rate-limited",
  ]);
  expect(events).not.toContain("store-error");
  expect(unsupported).toHaveBeenCalledWith("node:crypto");
  expect(unsupported).toHaveBeenCalledWith(expect.any(Function));
});

it("believes the socket, and not CF-Connecting-IP, on Node with a WebSocketPair global", async () => {
  vi.stubGlobal("WebSocketPair", class {});
  const api = guarded({ store: redis.store(), rateLimit: { limit: 1, window: "1h" } });
  const get = async (claimed) =>
    (await api.get({ user: null, env: from("192.0.2.1"), headers: { "cf-connecting-ip": claimed } })).status;
  expect([await get("198.51.100.1"), await get("198.51.100.2")]).toEqual([201, 429]);
});

it("knows workerd, and hashes there, under old and new dates, with and without nodejs_compat", async () => {
  const script = await bundle(
    `import { digest, startDigest } from "./src/support/digest.ts";
     import { onWorkers } from "./src/support/runtime.ts";
     const atStart = onWorkers();
     export default {
       async fetch() {
         const chunked = startDigest();
         const chunk = new Uint8Array(1);
         for (chunk[0] of [97, 98, 99]) chunked.update(chunk);
         return Response.json([atStart, onWorkers(), digest("abc"), await chunked.finish()]);
       },
     };`,
    { format: "esm" },
  );
  const workers = ["2021-11-03", "2024-09-23", "2026-04-01"].flatMap((compatibilityDate) =>
    [[], ["nodejs_compat"]].map((compatibilityFlags) => ({
      name: `on-${compatibilityDate}-${compatibilityFlags.length}`,
      modules: [{ type: "ESModule", path: "worker.js", contents: script }],
      compatibilityDate,
      compatibilityFlags,
    })),
  );
  const miniflare = new Miniflare({ workers, cf: false, host: "127.0.0.1", port: 0 });
  try {
    const hash = createHash("sha256").update("abc").digest("hex");
    for (const { name } of workers) {
      const response = await (await miniflare.getWorker(name)).fetch("http://localhost/");
      expect(await response.json(), name).toEqual([true, true, hash, hash]);
    }
  } finally {
    await miniflare.dispose();
  }
});
