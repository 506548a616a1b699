import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { ChangeTracker } from "../../../src/launch/files/change-tracker.ts";
import { copyFolder } from "../../../src/launch/files/folder-copy.ts";
import { WorkingFolder } from "../../../src/launch/files/working-folder.ts";
import { writeAllOrNothing, writeEntries } from "../../../src/launch/files/write-entries.ts";
import { Store } from "../../../src/storage/store.ts";
import { isInnerPath } from "../../../src/tape/files.ts";
import { contentsOf } from "../../support/folders.js";

function folderWith(files = {}) {
  const root = realpathSync(mkdtempSync(join(tmpdir(), "retake-test-")));
  onTestFinished(() => rmSync(root, { recursive: true, force: true }));
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), content);
  }
  return root;
}

const sh = (cwd, line) => execFileSync("sh", ["-c", line], { cwd, encoding: "utf8" });
const COMMIT = "git init -q && git add -A && git -c user.name=t -c user.email=t@example.com commit -qm files";
const open = (root) => new WorkingFolder(root, join(root, ".retake"));
const file = (text) => ({ type: "file", mode: 0o644, bytes: Buffer.from(text) });

describe("a scan", () => {
  const scanned = (root) =>
    [...open(root).scan()].flatMap(([path, stats]) => (stats.isFile() ? path : [])).sort();

  test("leaves out what git leaves out", () => {
    const root = folderWith({
      ".gitignore": "\uFEFF*.log\r\n/build/\r\n!keep.log\r\n",
      "src/.gitignore": "!debug.log\ngenerated\n",
      ...Object.fromEntries(
        ["a.log", "keep.log", "build/x", "src/build/x", "src/debug.log", "src/generated/y", "A.LOG"].map(
          (path) => [path, ""],
        ),
      ),
    });
    const listed = sh(root, "git init -q && git ls-files -co --exclude-standard").trim().split("\n");
    expect(scanned(root)).toEqual(listed.sort());
  });

  test("leaves out packages and the store in a folder with no git", () => {
    expect(scanned(folderWith({ "node_modules/a/b": "", ".retake/runs/x": "", a: "" }))).toEqual(["a"]);
  });

  test("follows the rules of the repository above the folder", () => {
    const root = folderWith({ ".git/HEAD": "", ".gitignore": "dist\n", "app/dist/x": "", "app/a": "" });
    expect(scanned(join(root, "app"))).toEqual(["a"]);
  });

  test("covers a folder that its repository ignores", () => {
    const root = folderWith({ ".git/HEAD": "", ".gitignore": "*\n", "app/a": "" });
    expect(scanned(join(root, "app"))).toEqual(["a"]);
  });
});

describe("the tracker", () => {
  function changesBy(root, line) {
    const tracker = new ChangeTracker(open(root));
    tracker.noteAll(() => false);
    sh(root, line);
    const text = (entry) => entry?.bytes?.toString() ?? entry?.type;
    return Object.fromEntries(
      tracker.takeAll(() => false).map(({ path, before, after }) => [path, [text(before), text(after)]]),
    );
  }

  test("has the earlier content of clean, edited and untracked files", () => {
    const root = folderWith({ clean: "1", edited: "1" });
    sh(root, `${COMMIT} && printf 2 > edited && printf 2 > untracked`);
    expect(changesBy(root, "for f in clean edited untracked; do printf 3 > $f; done")).toEqual({
      clean: ["1", "3"],
      edited: ["2", "3"],
      untracked: ["2", "3"],
    });
  });

  test("does not borrow a file that git stores with other line ends", () => {
    const root = folderWith({ ".gitattributes": "* text eol=crlf\n", a: "1\r\n" });
    sh(root, COMMIT);
    expect(changesBy(root, "rm a").a).toEqual(["1\r\n", undefined]);
  });

  test("finds no change in a file that was only touched", () => {
    expect(changesBy(folderWith({ a: "1" }), "touch a")).toEqual({});
  });

  test("leaves the repository as it was", () => {
    const root = folderWith({ a: "1" });
    sh(root, `${COMMIT} && touch a`);
    const before = contentsOf(join(root, ".git"));
    changesBy(root, "rm a");
    expect(contentsOf(join(root, ".git"))).toEqual(before);
  });
});

describe.each([writeEntries, writeAllOrNothing])("%o", (write) => {
  test("turns a file into a folder, and a folder into a file", () => {
    const root = folderWith({ a: "1", "b/c": "2" });
    write(
      root,
      new Map([
        ["a", { type: "folder" }],
        ["a/x", file("3")],
        ["b/c", undefined],
        ["b", file("4")],
      ]),
    );
    expect(contentsOf(root)).toEqual({ a: "(folder)", "a/x": "3", b: "4" });
  });

  test("keeps a folder that holds other files", () => {
    const root = folderWith({ "a/mine": "1", "a/theirs": "2" });
    write(
      root,
      new Map([
        ["a", undefined],
        ["a/theirs", undefined],
      ]),
    );
    expect(contentsOf(root)).toEqual({ a: "(folder)", "a/mine": "1" });
  });

  test("never writes or removes through a link", () => {
    const [root, outside] = [folderWith(), folderWith({ x: "1" })];
    symlinkSync(outside, join(root, "old"));
    symlinkSync(join(outside, "x"), join(root, "file"));
    const writes = [
      ["old/x", undefined],
      ["file", file("2")],
      ["new", { type: "symlink", target: outside }],
      ["new/x", file("2")],
    ];
    expect(() => write(root, new Map(writes))).toThrow("symbolic link");
    expect(contentsOf(outside)).toEqual({ x: "1" });
  });
});

test("a write that fails takes back those before it", () => {
  const root = folderWith({ a: "1", gone: "2", z: "3" });
  const before = contentsOf(root);
  const writes = [
    ["a", file("4")],
    ["gone", undefined],
    ["new/b", file("5")],
    ["z/x", file("6")],
  ];
  expect(() => writeAllOrNothing(root, new Map(writes))).toThrow();
  expect(contentsOf(root)).toEqual(before);
});

test.each(["../x", "a/../../x", "/etc/x", "a//b", "", ".git/hooks/pre-commit", "a/.GIT/config"])(
  "a tape cannot name the path %j",
  (path) => expect(isInnerPath(path)).toBe(false),
);

describe("a fork's copy", () => {
  test("takes a commit without changing the real repository", () => {
    const root = folderWith({ a: "1" });
    sh(root, COMMIT);
    const before = contentsOf(root);
    const copy = copyFolder(root, join(folderWith(), "copy"), join(root, ".retake"));
    expect(sh(copy, `printf 2 > a && ${COMMIT} && git rev-list --count HEAD`)).toBe("2\n");
    expect(contentsOf(root)).toEqual(before);
  });

  test("finds the packages above the folder", () => {
    const top = folderWith({ "node_modules/dep/index.js": "module.exports = 7", "apps/shop/a": "" });
    const copy = copyFolder(join(top, "apps/shop"), join(folderWith(), "copy"), "");
    expect(sh(copy, `"${process.execPath}" -p 'require("dep")'`)).toBe("7\n");
  });
});

test("a kept content lasts as long as a run that needs it", () => {
  const store = new Store({ dir: folderWith() });
  for (const id of ["one", "two"]) store.keptFiles(id).add("hash", Buffer.from("text"));
  store.remove("one");
  expect(store.keptFiles("two").get("hash").toString()).toBe("text");
  store.remove("two");
  expect(Object.values(contentsOf(store.dir))).not.toContain("text");
});
