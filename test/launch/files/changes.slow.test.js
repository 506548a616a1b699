import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { contentsOf } from "../../support/folders.js";
import { createProject } from "../../support/project.js";
import { MODES, recordEditor } from "./editor.js";

const DIRTY_REPOSITORY =
  "git init -q && git add -A && git -c user.name=t -c user.email=t@example.com commit -qm files && echo edited > dirty.txt";
const FILES = {
  ".gitignore": "node_modules\n*.cache\n",
  "notes.txt": "red\n",
  "dirty.txt": "clean\n",
  "old/a.txt": "a\n",
};
const PLAN = [
  ["ownRead", "notes.txt"],
  ["write", "notes.txt", "blue\n"],
  ["ownRead", "notes.txt"],
  ["shell", String.raw`mv old 'né w'; chmod +x dirty.txt; ln -s notes.txt link; printf '\377\0' > data.bin`],
  ["shell", "cat link 'né w/a.txt' dirty.txt; test -x dirty.txt && od -An -tx1 data.bin"],
  ["ownWrite", "report.md", "done\n"],
];

const recordPlan = (env) => recordEditor(PLAN, { files: FILES, setUp: DIRTY_REPOSITORY, env });

test("files lists, patches and writes out what each step changed", async () => {
  const { project, before } = await recordPlan();
  expect(await project.json(["files", "run"])).toEqual([
    { step: 1, path: "notes.txt", change: "changed" },
    { step: 2, path: "data.bin", change: "added" },
    { step: 2, path: "dirty.txt", change: "changed" },
    { step: 2, path: "link", change: "added" },
    { step: 2, path: "né w/a.txt", change: "added" },
    { step: 2, path: "old/a.txt", change: "removed" },
    { step: null, path: "report.md", change: "added" },
  ]);

  const start = project.path(".retake/start");
  await project.retake(["files", "run", "--step", "1", "--to", start]);
  const withoutGit = Object.entries(before).filter(([path]) => !/^\.git(\/|$)/.test(path));
  expect(contentsOf(start)).toEqual(Object.fromEntries(withoutGit));

  const { stdout: input } = await project.retake(["files", "run", "--step", "1", "--patch"]);
  execFileSync("sh", ["-c", "git init -q && git apply"], { cwd: start, input });
  expect(readFileSync(`${start}/notes.txt`, "utf8")).toBe("blue\n");
});

describe.each(MODES)("%s", (_, mode) => {
  test("a replay finds the files of each step, and compares those that the program writes", async () => {
    const { project, follow, recorded } = await recordPlan(mode);
    expect(await follow(["replay", "run"])).toMatchObject({
      code: 0,
      stdout: recorded.stdout,
      report: { allowed: [] },
    });
    expect(project.takeEffects()).toEqual([]);
    expect(await follow(["replay", "run"], { TEXT: "other\n" })).toMatchObject({
      code: 3,
      report: { divergence: { reason: "file", diff: "- done\n+ other" } },
    });
  });

  test("a fork's live command finds what the served steps changed", async () => {
    const { project, follow, recorded } = await recordPlan(mode);
    expect(await follow(["fork", "run", "--at", "3"])).toMatchObject({ code: 0, stdout: recorded.stdout });
    expect(project.takeEffects()).toEqual(["shell"]);
  });
});

test("a fork's work reaches the folder through --apply, unless a file was edited since", async () => {
  const plan = [
    ["write", "a.txt", "parent"],
    ["write", "b.txt", "parent"],
  ];
  const { project, follow } = await recordEditor(plan);
  const fork = await follow(["fork", "run", "--at", "1", "--name", "fork"], { TEXT: "fork" });
  expect(fork.stderr).toContain(`retake files ${fork.report.runs[0]} --apply`);

  project.write("b.txt", "mine");
  expect(await project.retake(["files", "fork", "--apply"])).toMatchObject({ code: 4 });
  expect(contentsOf(project.dir)).toMatchObject({ "a.txt": "parent", "b.txt": "mine" });
  project.write("b.txt", "parent");
  expect(await project.retake(["files", "fork", "--apply"])).toMatchObject({ code: 0 });
  expect(contentsOf(project.dir)).toMatchObject({ "a.txt": "fork", "b.txt": "fork" });
});

test("--apply names what only the parent changed, and --undo-parent takes it back unless it was edited", async () => {
  const plan = [
    ["write", "a.txt", "served"],
    ["shell", "rm precious.txt; mkdir new; echo junk > new/junk.txt; chmod +x run.sh"],
  ];
  const files = { "precious.txt": "precious", "run.sh": "true" };
  const { project, follow, before } = await recordEditor(plan, { files });
  await follow(["fork", "run", "--at", "2", "--result", '""', "--name", "fork"]);
  const damaged = contentsOf(project.dir);
  const apply = (...flags) => project.retake(["files", "fork", "--apply", ...flags]);

  const { code, stderr } = await apply();
  expect(code).toBe(0);
  for (const words of ["3 changes", "removed precious.txt", "added new/junk.txt", "changed run.sh"])
    expect(stderr).toContain(words);
  expect(contentsOf(project.dir)).toEqual(damaged);

  project.write("new/junk.txt", "mine");
  expect(await apply("--undo-parent")).toMatchObject({ code: 4 });
  expect(contentsOf(project.dir)).toEqual({ ...damaged, "new/junk.txt": "mine" });
  project.write("new/junk.txt", "junk\n");
  expect(await apply("--undo-parent")).toMatchObject({
    code: 0,
    stderr: expect.not.stringContaining("parent"),
  });
  expect(contentsOf(project.dir)).toEqual({ ...before, "a.txt": "served" });
});

test("a tape that names a path outside the folder is refused", async () => {
  const { project } = await recordEditor([["write", "a.txt", "text"]]);
  const tape = project.path("run.retake");
  await project.retake(["export", "run", "-o", tape]);
  writeFileSync(tape, readFileSync(tape, "utf8").replace('"path":"a.txt"', '"path":"../outside.txt"'));
  const other = createProject({ "inner/keep": "" });
  expect(await other.retake(["files", tape, "--apply"], { cwd: other.path("inner") })).toMatchObject({
    code: 2,
  });
  expect(contentsOf(other.dir)).not.toHaveProperty(["outside.txt"]);
});

test("a fork of a killed run undoes its unfinished tool's writes, and names what its command may have written", async () => {
  const project = createProject({
    "notes.txt": "red",
    "agent.js": `
      import { execSync } from "node:child_process";
      import fs from "node:fs";
      import { tool } from "retake";
      await tool("edit", () => {
        if (!process.env.DIES) return console.error("sees", fs.readFileSync("notes.txt", "utf8"), fs.existsSync("new"));
        fs.appendFileSync("notes.txt", " and bl");
        fs.mkdirSync("new");
        fs.writeFileSync("new/a.txt", "a");
        execSync("echo half > built.txt");
        process.kill(process.pid, "SIGKILL");
      })();`,
  });
  await project.retake(["record", "--", "node", "agent.js"], { env: { DIES: "1" } });
  const { stderr } = await project.retake(["fork", "last", "--at", "1"]);
  expect(stderr).toContain("sees red false");
  expect(stderr).toMatch(/killed during a command.*built\.txt/);
});

test("a growing log is read by its appends, and is served as it was at each step", async () => {
  const project = createProject({
    "agent.js": `
      import fs from "node:fs";
      import { tool } from "retake";
      const lines = (word) => (word + " and so on\\n").repeat(1000);
      const append = tool("append", (word) => fs.appendFileSync("log", lines(word)));
      const rewrite = tool("rewrite", () => {
        fs.writeFileSync("log", fs.readFileSync("log", "utf8").replace("a", "A"));
        fs.appendFileSync("log", lines("d"));
      });
      const show = () => console.log(fs.readFileSync("log", "utf8").replaceAll(" and so on\\n", ""));
      const { readFileSync } = fs;
      let wholeReads = 0;
      fs.readFileSync = (path, ...rest) => {
        if (String(path).endsWith("/log")) wholeReads++;
        return readFileSync(path, ...rest);
      };
      for (const word of "abc") await append(word);
      console.error("whole reads:", wholeReads);
      show();
      await rewrite();
      await append("e");
      show();`,
  });
  const { stdout, stderr } = await project.retake(["record", "--", "node", "agent.js"]);
  expect(stderr).toContain("whole reads: 1\n");
  expect(await project.retake(["replay", "last"])).toMatchObject({ code: 0, stdout });
});
