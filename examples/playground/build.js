/**
 * Bundles the page, with the real client in it, into a module that holds one string. Workers has no files to
 * serve, and this way every platform serves the page alike.
 */
import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const here = (path) => fileURLToPath(new URL(path, import.meta.url));

async function bundle(path) {
  const { outputFiles } = await build({
    entryPoints: [here(path)],
    bundle: true,
    format: "esm",
    minify: true,
    write: false,
  });
  return outputFiles[0].text;
}

const [style, script] = await Promise.all([bundle("page/style.css"), bundle("page/main.ts")]);
const page = readFileSync(here("page/index.html"), "utf8").replace(
  "</head>",
  () => `<style>${style}</style><script type="module">${script}</script></head>`,
);
const source = `// Written by build.js.\nexport const PAGE: string = ${JSON.stringify(page)};\n`;

// A server that is running may be watching the file, or reading it.
const target = here("generated.ts");
if (!existsSync(target) || readFileSync(target, "utf8") !== source) {
  writeFileSync(`${target}.${process.pid}`, source);
  renameSync(`${target}.${process.pid}`, target);
}
