import { gzipSync } from "node:zlib";
import { build } from "esbuild";
import { figure, table } from "../support/report.ts";
import { LABELS } from "../support/servers.ts";

async function kilobytesOf(stack) {
  const { outputFiles } = await build({
    entryPoints: [`bench/stacks/${stack}.ts`],
    tsconfig: "tsconfig.json",
    bundle: true,
    minify: true,
    format: "esm",
    platform: "node",
    write: false,
  });
  return gzipSync(outputFiles[0].contents, { level: 9 }).length / 1000;
}

export async function size() {
  const bare = await kilobytesOf("bare");
  const rows = [];
  for (const stack of ["bare", "edgeward", "glued"]) {
    const whole = await kilobytesOf(stack);
    rows.push([LABELS[stack], figure(whole, 1), figure(whole - bare, 1)]);
  }
  table("The whole app, minified and gzipped", ["Stack", "kB", "Beyond bare Hono, kB"], rows);
}
