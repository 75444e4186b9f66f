/**
 * Builds a released commit, or the working tree, and installs it in a project of its own outside the checkout.
 * Its dependencies are the checkout's, so no registry is needed, and two installations differ only in edgeward.
 */
import { copyFileSync, mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { exec } from "./exec.ts";
import { git, requireCommit } from "./history.ts";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));

export const tsc = (cwd, ...args) => exec(cwd, join(ROOT, "node_modules/.bin/tsc"), args);

/** `sourceIn(scratch)` resolves to the folder to build. It may put that folder in `scratch`. */
async function install(sourceIn) {
  const scratch = mkdtempSync(join(tmpdir(), "edgeward-installed-"));
  const remove = () => rmSync(scratch, { recursive: true, force: true });
  const project = join(scratch, "project");
  const installed = join(project, "node_modules/edgeward");
  try {
    symlinkSync(join(ROOT, "node_modules"), join(scratch, "node_modules"));
    const source = await sourceIn(scratch);
    mkdirSync(installed, { recursive: true });
    writeFileSync(join(project, "package.json"), '{ "private": true, "type": "module" }');
    copyFileSync(join(source, "package.json"), join(installed, "package.json"));
    await tsc(source, "-p", "tsconfig.build.json", "--outDir", join(installed, "dist"));
  } catch (error) {
    remove();
    throw error;
  }
  const { resolve } = createRequire(join(project, "package.json"));
  return {
    /** The folder in which `edgeward` means this installation. */
    project,
    /** Imports an entry point, such as `edgeward/hono`, through the package's own `exports`. */
    load: (entry) => import(pathToFileURL(resolve(entry)).href),
    remove,
  };
}

export const installWorkingTree = () => install(async () => ROOT);

/** Installs one of `RELEASES` from the checkout's Git history. */
export function installRelease(release) {
  return install(async (scratch) => {
    await requireCommit(release, ROOT);
    const [archive, source] = [join(scratch, "source.tar"), join(scratch, "source")];
    mkdirSync(source);
    await git(ROOT, "archive", "--output", archive, release.commit);
    await exec(source, "tar", ["-xf", archive]);
    return source;
  });
}
