import type { Stats } from "node:fs";
import { unobserved } from "../../node/scope.ts";
import type { StagedFile } from "../../storage/files/listing.ts";
import { gitCommit } from "../../storage/git.ts";

/** Reads files from the project's git, so that unchanged ones need no copy. Nothing here writes to the repository. */

export interface GitFile {
  blob: string;
  size: number;
  mode: number;
}

const TREE_LINE = /^100(644|755) blob (\w+) +(\d+)\t(.*)$/s;
const STAGED_ENTRY = /:\d+ (\d+) \w+ (\w+) [ADMT]\0([^\0]*)\0/g;

/** The regular files of `commit` below `root`. `undefined` where git or the commit is missing. */
export function filesOfCommit(root: string, commit: string): Map<string, GitFile> | undefined {
  const listing = git(root, ["ls-tree", "-r", "-l", "-z", commit]);
  if (!listing) return undefined;
  const files = new Map<string, GitFile>();
  for (const line of listing.toString().split("\0")) {
    const [, mode = "", blob = "", size, path] = TREE_LINE.exec(line) ?? [];
    if (path) files.set(path, { blob, size: Number(size), mode: Number.parseInt(mode, 8) });
  }
  return files;
}

/** The files of a scan that are exactly as the current commit has them, and the `others` of that commit. */
export function cleanFiles(root: string, scan: ReadonlyMap<string, Stats>) {
  const commit = gitCommit(root);
  const files = commit ? filesOfCommit(root, commit) : undefined;
  const dirty = commit && git(root, ["diff-index", "--name-only", "--relative", "-z", commit]);
  if (!commit || !files || !dirty) return undefined;
  const all = [...files.keys()];
  for (const path of dirty.toString().split("\0")) files.delete(path);
  for (const [path, { size }] of files) {
    // Another size shows a filter, such as LFS or the conversion of line ends, between the blob and the file.
    const stats = scan.get(path);
    if (!stats?.isFile() || stats.size !== size) files.delete(path);
  }
  return { commit, files, others: all.filter((path) => !files.has(path)) };
}

/** Where the index of the whole repository differs from `commit`, but for conflicts. */
export function stagedFiles(root: string, commit: string): StagedFile[] {
  const listing = git(root, ["diff-index", "--cached", "--ita-invisible-in-index", "-z", commit]) ?? "";
  const entries = [...listing.toString().matchAll(STAGED_ENTRY)];
  return entries.map(([, mode = "", blob = "", path = ""]) => ({ mode, blob, path }));
}

/** The content of each blob that the repository still has. */
export function readBlobs(root: string, blobs: readonly string[]): Map<string, Buffer> {
  const contents = new Map<string, Buffer>();
  const output = blobs.length > 0 ? git(root, ["cat-file", "--batch"], `${blobs.join("\n")}\n`) : undefined;
  for (let at = 0; output && at < output.length; ) {
    const start = output.indexOf("\n", at) + 1;
    const [blob = "", , size] = output.toString("latin1", at, start - 1).split(" ");
    at = size === undefined ? start : start + Number(size) + 1;
    if (size !== undefined) contents.set(blob, output.subarray(start, at - 1));
  }
  return contents;
}

/** Git's output, or `undefined` where it fails. */
export function git(
  cwd: string,
  args: string[],
  input = "",
  variables: NodeJS.ProcessEnv = {},
): Buffer | undefined {
  const { spawnSync } = process.getBuiltinModule("node:child_process");
  // A partial clone must not fetch, and a repository's settings must not start a file monitor.
  const env = { ...process.env, ...variables, GIT_OPTIONAL_LOCKS: "0", GIT_NO_LAZY_FETCH: "1" };
  const options = { cwd, env, input, maxBuffer: Number.POSITIVE_INFINITY, windowsHide: true };
  const { status, stdout } = unobserved(() => spawnSync("git", ["-c", "core.fsmonitor=", ...args], options));
  return status === 0 ? stdout : undefined;
}
