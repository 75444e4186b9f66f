/** Finds released commits in Git history. CI often clones only the newest commit. */
import { exec } from "./exec.ts";

/** A fetch that needs a password fails at once, rather than wait for one. */
export const git = (repository, ...args) => exec(repository, "git", args, { GIT_TERMINAL_PROMPT: "0" });

/** Resolves once the clone has the release's commit. A shallow clone that lacks it fetches its history first. */
export async function requireCommit({ version, commit }, repository) {
  const hasCommit = () =>
    git(repository, "cat-file", "-e", `${commit}^{commit}`).then(
      () => true,
      () => false,
    );
  if (await hasCommit()) return;

  let reason = "Its history may have been rewritten.";
  try {
    if ((await git(repository, "rev-parse", "--is-shallow-repository")) === "true")
      await git(repository, "fetch", "--quiet", "--unshallow");
  } catch (error) {
    reason = `Its history could not be fetched: ${error.message}`;
  }
  if (await hasCommit()) return;
  throw new Error(
    `Release ${version} is built from commit ${commit}, which is not in ${repository}. ` +
      `Use a Git clone with the full history. ${reason}`,
  );
}
