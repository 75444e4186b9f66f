/** The checks against a release get its commit or fail. They never skip. */
import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { afterEach, beforeEach, expect, it } from "vitest";
import { git, requireCommit } from "../compatibility/history.ts";

const SETTINGS = ["user.name=Test", "user.email=test@example.com", "commit.gpgSign=false"];
let scratch: string, origin: string, shallow: string;
let release: { version: string; commit: string };

async function commit(message) {
  await git(
    origin,
    ...SETTINGS.flatMap((setting) => ["-c", setting]),
    "commit",
    "--allow-empty",
    "-m",
    message,
  );
  return git(origin, "rev-parse", "HEAD");
}

beforeEach(async () => {
  scratch = mkdtempSync(join(tmpdir(), "edgeward-history-"));
  [origin, shallow] = [join(scratch, "origin"), join(scratch, "shallow")];
  mkdirSync(origin);
  await git(origin, "init");
  release = { version: "1.0.0", commit: await commit("The release") };
  await commit("Later work");
  await git(scratch, "clone", "--depth=1", pathToFileURL(origin).href, shallow);
});

afterEach(() => rmSync(scratch, { recursive: true }));

it("fetches the history of a shallow clone", async () => {
  await expect(git(shallow, "cat-file", "-t", release.commit)).rejects.toThrow();
  await requireCommit(release, shallow);
  expect(await git(shallow, "cat-file", "-t", release.commit)).toBe("commit");
});

it("says why, if that history cannot be fetched", async () => {
  rmSync(origin, { recursive: true });
  await expect(requireCommit(release, shallow)).rejects.toThrow(
    /Release 1\.0\.0 .* is not in .* could not be fetched: .*--unshallow/,
  );
});

it("names a commit that a full clone lacks", async () => {
  const missing = "1".repeat(40);
  await expect(requireCommit({ ...release, commit: missing }, origin)).rejects.toThrow(
    `commit ${missing}, which is not in ${origin}`,
  );
});
