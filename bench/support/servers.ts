/** Starts a stack on a runtime. Each is bundled first, so that no loader's wrappers are measured. */
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { build } from "esbuild";
import { launch } from "../../test/runtimes/launch.ts";
import { ROOT, run } from "../../test/runtimes/support/child.ts";
import { prepare } from "./load.ts";

export const LABELS = {
  bare: "Bare Hono",
  edgeward: "edgeward",
  "edgeward-plain": "edgeward, no shortcuts",
  glued: "Peer stack",
  "hono-rate-limiter": "hono-rate-limiter",
};

const COMMANDS = {
  node: [process.execPath, "--expose-gc", ...(process.env.BENCH_NODE_FLAGS?.split(" ") ?? [])],
  deno: ["node_modules/.bin/deno", "run", "--no-config", "--allow-net", "--allow-env", "--allow-sys"],
};

async function startProcess(runtime, module, settings) {
  const folder = mkdtempSync(join(tmpdir(), "edgeward-bench-"));
  const outfile = join(folder, "server.mjs");
  const contents = `import { serve } from "edgeward/${runtime}";
    import createApp from "./${module}";
    console.log((await serve(createApp(${JSON.stringify(settings)}), { port: 0 })).url);`;
  const banner = {
    js: 'import { createRequire } from "node:module"; const require = createRequire(import.meta.url);',
  };
  const tsconfig = join(ROOT, "tsconfig.json");
  await build({
    stdin: { contents, resolveDir: ROOT },
    tsconfig,
    bundle: true,
    format: "esm",
    platform: "node",
    banner,
    outfile,
  });
  const child = run([...COMMANDS[runtime], outfile], {}, { maxLifeMs: 3_600_000 });
  const [url] = await child.printed(/http:\/\/127\.0\.0\.1:\d+(?=\s)/);
  async function stop() {
    child.kill("SIGTERM");
    await child.exited;
    rmSync(folder, { recursive: true });
  }
  return { url, stop };
}

/** Runs `action` with a prepared server for each stack, by name, and then stops them. */
export async function withServers(redis, runtime, stacks, action) {
  const servers = {};
  try {
    for (const stack of stacks) {
      const module = `bench/stacks/${stack}.ts`;
      const settings = { url: redis.url, token: redis.token, prefix: stack };
      servers[stack] = {
        stack,
        ...(await (runtime === "workerd" ? launch : startProcess)(runtime, module, settings)),
      };
      await prepare(servers[stack]);
    }
    return await action(servers);
  } finally {
    await Promise.all(Object.values(servers).map((server) => server.stop()));
    await redis.command("FLUSHALL");
  }
}
