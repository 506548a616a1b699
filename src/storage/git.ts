import { existsSync, readFileSync, statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { findUpward } from "./store.ts";

const COMMIT = /^[0-9a-f]{40,64}$/;

/** The commit checked out at `folder`, read from git's files, since starting git would slow every recording. */
export function gitCommit(folder: string): string | null {
  try {
    const dotGit = findUpward(".git", folder);
    if (!dotGit) return null;
    // In a worktree or submodule, `.git` is a file that points to the real folder.
    const own = statSync(dotGit).isFile()
      ? resolve(dirname(dotGit), read(dotGit).replace("gitdir: ", ""))
      : dotGit;
    const common = resolve(own, read(join(own, "commondir")));
    const head = read(join(own, "HEAD"));
    const ref = head.replace("ref: ", "");
    const packed = () =>
      read(join(common, "packed-refs"))
        .split("\n")
        .find((line) => line.endsWith(` ${ref}`));
    const commit = ref === head ? head : read(join(common, ref)) || (packed()?.split(" ")[0] ?? "");
    return COMMIT.test(commit) ? commit : null;
  } catch {
    return null;
  }
}

function read(path: string): string {
  return existsSync(path) ? readFileSync(path, "utf8").trim() : "";
}
