import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync, realpathSync } from "node:fs";
import { createServer } from "node:http";
import { describe, expect, onTestFinished, test } from "vitest";
import { contentsOf } from "../../support/folders.js";
import { createProject } from "../../support/project.js";
import { MODES, recordEditor } from "./editor.js";

const NO_SANDBOX = { RETAKE_SANDBOX: "off" };
const listed = async (project, run = "run") =>
  (await project.json(["files", run])).map(({ path, change }) => `${change} ${path}`);

test("a tool that edits what its own command made has added that file", async () => {
  const calls = [
    ["execSync", "echo a > made; echo a > scratch"],
    ["appendFileSync", "made", "b"],
    ["unlinkSync", "scratch"],
  ];
  const { project } = await recordEditor([["calls", ...calls]]);
  expect(await listed(project)).toEqual(["added made"]);
});

test("a folder that is moved twice, or over a removed one, is followed file by file", async () => {
  const calls = [
    ["rmSync", "out", { recursive: true }],
    ["renameSync", "next", "between"],
    ["renameSync", "between", "out"],
  ];
  const { project } = await recordEditor([["calls", ...calls]], { files: { "out/a": "a", "next/b": "b" } });
  expect(await listed(project)).toEqual(["removed next/b", "removed out/a", "added out/b"]);
});

test("a command's change to a file that the program keeps rewriting is served every time", async () => {
  const round = (index) => [
    ["ownWrite", "code", `${index}`],
    ["shell", "echo formatted >> code"],
    ["ownRead", "code"],
  ];
  const { follow, recorded } = await recordEditor(
    Array.from({ length: 10 }, (_, index) => round(index)).flat(),
  );
  expect(await follow(["replay", "run"])).toMatchObject({ code: 0, stdout: recorded.stdout });
});

test("git applies a piped patch with binary files, control characters and a file that became a link", async () => {
  const files = { old: "\0\u0001", gone: "\0", link: "text\n" };
  const line = String.raw`head -c 300 /dev/urandom > new; printf '\0\2' > old; printf '\033[0m\f\n' > log; rm gone; ln -sf old link`;
  const { project } = await recordEditor([["shell", line]], { files });
  const { stdout: input } = await project.retake(["files", "run", "--patch"]);
  expect(input).not.toContain("\u001b");
  const other = createProject(files);
  execFileSync("git", ["apply"], { cwd: other.dir, input });
  for (const name of ["new", "old", "log", "link"])
    expect(readFileSync(other.path(name))).toEqual(readFileSync(project.path(name)));
  expect(contentsOf(other.dir)).not.toHaveProperty("gone");
});

test("--apply refuses a file in which the run replaced a secret", async () => {
  const [old, fresh] = ["a", "b"].map((letter) => `API_KEY=sk-proj-${letter.repeat(30)}1234\n`);
  const { project } = await recordEditor([["shell", "cp .next.env .env"]], {
    files: { ".env": old, ".next.env": fresh },
  });
  project.write(".env", old);
  expect(await project.retake(["files", "run", "--apply"])).toMatchObject({ code: 4 });
});

test("a fork of a fork applies to the folder that the recording left", async () => {
  const { project, follow } = await recordEditor([["write", "a.txt", "recorded"]]);
  await follow(["fork", "run", "--at", "1", "--name", "first"], { TEXT: "first" });
  await follow(["fork", "first", "--at", "1", "--name", "second"], { TEXT: "second" });
  expect(await project.retake(["files", "second", "--apply"])).toMatchObject({ code: 0 });
  expect(contentsOf(project.dir)).toMatchObject({ "a.txt": "second" });
});

test("--apply writes the real folder's name in place of that of a fork's copy", async () => {
  const { project, follow } = await recordEditor([["writeCwd", "where"]], { env: NO_SANDBOX });
  await follow(["fork", "run", "--at", "1", "--name", "fork"]);
  expect(await project.retake(["files", "fork", "--apply"])).toMatchObject({ code: 0 });
  expect(readFileSync(project.path("where"), "utf8")).toBe(realpathSync(project.dir));
});

test("a served file names the folder that the program works in today", async () => {
  const plan = [
    ["writeCwd", "where"],
    ["shell", `test "$(cat where)" = "$(pwd -P)" && echo same`],
  ];
  const { follow } = await recordEditor(plan, { env: NO_SANDBOX });
  expect(await follow(["fork", "run", "--at", "2"])).toMatchObject({ code: 0, stdout: "same\n" });
});

test("what a tool's worker thread writes belongs to that tool", async () => {
  const { project } = await recordEditor([["worker", `require("node:fs").writeFileSync("made", "a")`]]);
  expect(await project.json(["files", "run"])).toEqual([{ step: 1, path: "made", change: "added" }]);
});

test.each(["log.txt", "ignored.log"])("%s is stored once as it grows, and is served whole", async (name) => {
  const plan = [1, 2, 3, 4].flatMap((index) => [
    ["shell", `seq ${index} 4 20000 > lines`],
    ["append", name, "lines"],
  ]);
  const { project, follow, recorded } = await recordEditor([...plan, ["shell", `cksum ${name}`]], {
    files: { ".gitignore": "*.log" },
  });
  const tape = createProject().path("run.retake");
  await project.retake(["export", "run", "-o", tape]);
  expect(readFileSync(tape, "utf8").match(/"joins"/g)).toHaveLength(3);
  await follow(["fork", "run", "--at", "9", "--name", "fork"]);
  await project.retake(["rm", "run"]);
  expect(await follow(["fork", "fork", "--at", "9"])).toMatchObject({ code: 0, stdout: recorded.stdout });
});

test("a served body that names today's folder has its own length in the header", async () => {
  const server = createServer((request, response) => response.end(`see ${request.headers.folder}/a.txt`));
  onTestFinished(() => server.close());
  await once(server.listen(0, "127.0.0.1"), "listening");
  const plan = [
    ["ownFetch", `http://127.0.0.1:${server.address().port}/`],
    ["shell", "true"],
  ];
  const { follow } = await recordEditor(plan, { env: NO_SANDBOX });
  expect(await follow(["fork", "run", "--at", "2"])).toMatchObject({ code: 0, stdout: "0 bytes short\n" });
});

describe.each(MODES)("%s", (_, env) => {
  test("a live command starts in a folder that the fork made outside its working folder", async () => {
    const parent = createProject();
    const cwd = parent.path("made");
    const calls = [
      ["mkdirSync", cwd],
      ["execSync", "true", { cwd }],
      ["rmdirSync", cwd],
    ];
    const { follow } = await recordEditor([["calls", ...calls]], { env });
    expect(await follow(["fork", "run", "--at", "1"])).toMatchObject({ code: 0 });
  });

  test("a live tool renames a folder that was there before", async () => {
    const calls = [
      ["renameSync", "here", "there"],
      ["readFileSync", "there/a"],
      ["renameSync", "there", "here"],
    ];
    const { follow } = await recordEditor([["calls", ...calls]], { files: { "here/a": "a" }, env });
    expect(await follow(["fork", "run", "--at", "1"])).toMatchObject({ code: 0 });
  });
});
