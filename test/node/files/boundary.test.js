import fs from "node:fs";
import { relative } from "node:path";
import { finished } from "node:stream/promises";
import { promisify } from "node:util";
import { describe, expect, test } from "vitest";
import { contents, runWith, viewOver } from "./support.js";

const FILES = { a: "text", "dir/b": "text" };

const CHANGES = [
  ["a read", (at) => fs.promises.readFile(at("a")), []],
  ["writeFileSync", (at) => fs.writeFileSync(at("a"), "new"), ["write a"]],
  ["appendFile", (at) => promisify(fs.appendFile)(at("a"), "new"), ["append a"]],
  ["a stream", (at) => finished(fs.createWriteStream(at("c")).end("new")), ["write c"]],
  ["rename", (at) => fs.promises.rename(at("a"), at("c")), ["remove a", "write c"]],
  ["copyFile", (at) => fs.promises.copyFile(at("a"), at("c")), ["write c"]],
  ["symlink", (at) => fs.symlinkSync("a", at("c")), ["write c"]],
  ["link", (at) => fs.linkSync(at("a"), at("c")), ["write c"]],
  ["chmod", (at) => fs.chmodSync(at("a"), 0o700), ["write a"]],
  ["rm", (at) => fs.promises.rm(at("dir"), { recursive: true }), ["remove dir", "remove dir/b"]],
  ["cpSync", (at) => fs.cpSync(at("dir"), at("c"), { recursive: true }), ["write c", "write c/b"]],
];

describe.each(["a view", "the disk"])("on %s", (place) => {
  function start() {
    const made = viewOver(FILES);
    const { within, writes } = place === "a view" ? made : runWith();
    const told = () => writes.splice(0).map(({ path, kind }) => `${kind} ${relative(made.path(), path)}`);
    return { at: made.path, within, told: () => [...new Set(told())].sort() };
  }

  test.each(CHANGES)("the run is told what %s changes", async (_name, change, expected) => {
    const { at, within, told } = start();
    await within(() => change(at));
    expect(told()).toEqual(expected);
  });

  test("the run is told of each write through a descriptor, under the file's latest name", () => {
    const { at, within, told } = start();
    const fd = within(() => fs.openSync(at("a"), "r+"));
    within(() => fs.renameSync(at("a"), at("c")));
    told();
    within(() => fs.writeSync(fd, "new"));
    fs.closeSync(fd);
    expect(told()).toEqual(["write c"]);
  });
});

describe("mkdtemp", () => {
  const LEFTOVER = { "t-abc123/": "", "t-abc123/old": "recorded" };
  const forms = { sync: fs.mkdtempSync, callback: promisify(fs.mkdtemp), promise: fs.promises.mkdtemp };

  function serve({ run }, suffix) {
    run.strategy = { ...run.strategy, read: () => ({ value: suffix }) };
  }

  test.each(Object.keys(forms))("gives the recorded folder empty in a view (%s)", async (form) => {
    const started = viewOver(LEFTOVER);
    serve(started, "abc123");
    const folder = await started.within(() => forms[form](started.path("t-")));
    expect([folder, started.within(() => fs.readdirSync(folder))]).toEqual([started.path("t-abc123"), []]);
    expect(contents(started.path())).toEqual(LEFTOVER);
  });

  test.each([
    ["reuses the recorded folder among real files", false, ["old"]],
    ["empties the recorded folder in the sandbox", true, []],
  ])("%s", (_title, isSandboxed, expected) => {
    const { path } = viewOver(LEFTOVER);
    const started = runWith({ isSandboxed });
    serve(started, "abc123");
    expect(started.within(() => fs.mkdtempSync(path("t-")))).toBe(path("t-abc123"));
    expect(fs.readdirSync(path("t-abc123"))).toEqual(expected);
  });

  test("takes no path from a tape", () => {
    const { path } = viewOver({ "t/": "", "keep/a": "real" });
    const started = runWith({ isSandboxed: true });
    serve(started, "../keep");
    expect(started.within(() => fs.mkdtempSync(path("t/")))).toMatch(/\/t\/\w{6}$/);
    expect(fs.readdirSync(path("keep"))).toEqual(["a"]);
  });

  test("fails with Node's code where the parent is missing", async () => {
    const { path } = viewOver();
    const made = runWith().within(() => fs.promises.mkdtemp(path("none/t-")));
    await expect(made).rejects.toMatchObject({ code: "ENOENT", syscall: "mkdtemp" });
  });
});
