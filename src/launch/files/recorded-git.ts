import { accessSync, constants, copyFileSync, existsSync, readFileSync } from "node:fs";
import { join, relative, resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { attempt } from "../../base/attempt.ts";
import type { Allowance } from "../../base/divergence.ts";
import { isWithin } from "../../node/files/paths.ts";
import type { Listing, StagedFile } from "../../storage/files/listing.ts";
import { gitCommit } from "../../storage/git.ts";
import { git, readBlobs, stagedFiles } from "./git-files.ts";
import { hasPlaceholder } from "./stored-content.ts";
import { realPath } from "./working-folder.ts";
import type { FolderWrites } from "./write-entries.ts";

/**
 * Works out what gives a view of the recorded folder the branch and index that the run found. Those are two files, which
 * are made outside the repository and written only into the view.
 */

interface Request {
  /** The real working folder. */
  root: string;
  listing: Listing;
  scratch: string;
  /** The view is a copy of `root`, and holds nothing that lies outside it. */
  isCopy: boolean;
  allow(allowance: Allowance): void;
}

/** `undefined` where git is as recorded, or cannot be made so. The second is listed as allowed. */
export function gitWrites({ root, listing, scratch, isCopy, allow }: Request): FolderWrites | undefined {
  const { commit, staged = [] } = listing;
  const head = gitCommit(root);
  function note(message: string): undefined {
    allow({ reason: "file_not_restored", step: null, message });
  }
  const cannot = (cause: string) => note(`git shows today's branch and index, since ${cause}`);

  if (commit === undefined) return head ? cannot("the run found no commit") : undefined;
  if (isCopy && !holdsRepository(root))
    return note("git finds no repository in the copy of the folder, since it lies outside the folder");
  if (head === commit && isDeepStrictEqual(stagedFiles(root, commit), staged)) return undefined;

  const paths = repositoryPaths(root);
  if (!paths) return cannot("the repository's files are read-only or behind links");
  const index = indexAt(root, { commit, staged }, paths.index, join(scratch, "git-index"));
  if (!index) return cannot("the recorded index cannot be made again");
  if (head && !git(root, ["diff-tree", "-r", "--quiet", commit, head, "--", ":/", ":!."]))
    note("files outside the working folder are today's, so git shows their later commits as changes");

  const file = (path: string, bytes: Buffer) =>
    [relative(paths.folder, path), { type: "file", mode: 0o644, bytes }] as const;
  return {
    root: paths.folder,
    writes: new Map([file(paths.index, index), file(paths.branch, Buffer.from(`${commit}\n`))]),
  };
}

function holdsRepository(root: string): boolean {
  const folder = join(root, ".git");
  return existsSync(join(folder, "objects")) && realPath(folder) === folder;
}

/** Where the index and the current branch are, below the folder that all worktrees share. A detached HEAD is its own branch. */
function repositoryPaths(root: string): Record<"folder" | "index" | "branch", string> | undefined {
  const ref = git(root, ["symbolic-ref", "--quiet", "HEAD"])?.toString().trim() ?? "HEAD";
  const listed = git(root, ["rev-parse", "--git-common-dir", "--git-path", "index", "--git-path", ref]);
  const [folder, index, branch] = (listed?.toString().split("\n") ?? []).map((path) => resolve(root, path));
  if (!folder || !index || !branch) return undefined;
  const refs = join(folder, "refs");
  const isPlain = realPath(refs) === refs && isWithin(folder, index) && isWithin(folder, branch);
  const isWritable = attempt(() => accessSync(folder, constants.W_OK) ?? true);
  return isPlain && isWritable ? { folder, index, branch } : undefined;
}

/** The new index starts as a copy of today's, so that git need not read unchanged files again. */
function indexAt(
  root: string,
  { commit, staged }: { commit: string; staged: StagedFile[] },
  today: string,
  copy: string,
): Buffer | undefined {
  const blobs = staged.filter(({ mode }) => /^1[02]0/.test(mode)).map(({ blob }) => blob);
  const found = readBlobs(root, blobs);
  if (staged.some(({ path }) => hasPlaceholder(path)) || !blobs.every((blob) => found.has(blob)))
    return undefined;

  if (existsSync(today)) copyFileSync(today, copy);
  // A split index would put its shared part into the repository.
  const settings = ["-c", "core.splitIndex=false", "-c", "core.hooksPath=/dev/null"];
  const edit = (args: string[], input = "") =>
    git(root, [...settings, ...args], input, { GIT_INDEX_FILE: copy });
  const entries = staged.map(({ mode, blob, path }) => `${mode} ${blob}\t${path}\0`).join("");
  const isMade =
    edit(["read-tree", "--reset", "--no-recurse-submodules", commit]) &&
    edit(["update-index", "-z", "--index-info"], entries);
  return isMade && readFileSync(copy);
}
