import { execFileSync } from "node:child_process";
import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { stagedFiles } from "../../../src/launch/files/git-files.ts";
import { gitWrites } from "../../../src/launch/files/recorded-git.ts";
import { writeEntries } from "../../../src/launch/files/write-entries.ts";
import { gitCommit } from "../../../src/storage/git.ts";
import { contentsOf } from "../../support/folders.js";

const sh = (cwd, line) => execFileSync("sh", ["-ec", line], { cwd, encoding: "utf8", stdio: "pipe" });
const REPOSITORY = `git init -qb main repo; cd repo; git config user.name t; git config user.email t@example.com
  mkdir sub; echo 1 | tee a b sub/a sub/b; git add -A; git commit -qm first`;
const STATE = "git log --format=%s; git branch --show-current; git ls-files --stage :/";

/** Notes git's state in `folder` with changes staged, and commits after that. */
function committedLater(folder, setUp = "") {
  const [top, scratch] = [0, 1].map(() => realpathSync(mkdtempSync(join(tmpdir(), "retake-test-"))));
  onTestFinished(() => {
    for (const path of [top, scratch]) rmSync(path, { recursive: true });
  });
  sh(top, `${REPOSITORY}; ${setUp}`);
  const root = join(top, folder);
  sh(root, "echo 2 | tee a 'né w'; rm b; git add -A");
  const commit = gitCommit(root);
  const listing = { commit, staged: stagedFiles(root, commit) };
  const recorded = sh(root, STATE);
  sh(root, "echo 3 | tee a later; git add -A; git commit -qm later");
  const allowed = [];
  const rewind = (more) =>
    gitWrites({
      root,
      listing,
      scratch,
      isCopy: false,
      allow: ({ message }) => allowed.push(message),
      ...more,
    });
  return { top, root, recorded, rewind, allowed };
}

test.each([
  ["a repository", "repo", ""],
  ["a folder inside one", "repo/sub", ""],
  ["a linked worktree", "linked", "git worktree add -q ../linked -b topic/one"],
  ["a detached HEAD", "repo", "git checkout -q --detach"],
  ["a split index", "repo", "git config core.splitIndex true"],
])("the recorded branch and index are worked out for %s, which is left unchanged", (_, folder, setUp) => {
  const { top, root, recorded, rewind, allowed } = committedLater(folder, setUp);
  const before = contentsOf(top);
  const git = rewind();
  expect(contentsOf(top)).toEqual(before);
  writeEntries(git.root, git.writes);
  expect([sh(root, STATE), allowed]).toEqual([recorded, []]);
  expect(rewind()).toBeUndefined();
});

test("later commits outside the working folder are named", () => {
  const { root, rewind, allowed } = committedLater("repo/sub");
  sh(root, "echo 4 > ../a; git commit -qam outside");
  expect(rewind()).toBeDefined();
  expect(allowed).toEqual([expect.stringContaining("outside the working folder")]);
});

test("a copy that lacks the repository gets no writes, and that is said", () => {
  const { rewind, allowed } = committedLater("linked", "git worktree add -q ../linked");
  expect(rewind({ isCopy: true })).toBeUndefined();
  expect(allowed).toEqual([expect.stringContaining("no repository in the copy")]);
});
