import { readFileSync, rmSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { contentsOf } from "../../support/folders.js";
import { createProject } from "../../support/project.js";
import { MODES, recordEditor } from "./editor.js";

describe.each(MODES)("%s", (_, env) => {
  test("an edit to a file that the run only read is seen", async () => {
    const { project, follow } = await recordEditor([["ownRead", "prompt.txt"]], {
      files: { "prompt.txt": "a" },
      env,
    });
    project.write("prompt.txt", "b");
    expect(await follow(["replay", "run"])).toMatchObject({ code: 3 });
  });

  test("a later edit that the view hides is listed as allowed", async () => {
    const plan = [
      ["ownRead", "state.json"],
      ["ownWrite", "state.json", "2"],
    ];
    const { project, follow } = await recordEditor(plan, { files: { "state.json": "1" }, env });
    project.write("state.json", "mine");
    expect(await follow(["replay", "run"])).toMatchObject({
      code: 0,
      report: { allowed: [{ reason: "hidden_edit", path: "state.json" }] },
    });
  });

  test("appends, ignored files and --ignore-file are not compared", async () => {
    const plan = [
      ["ownAppend", "log", "a"],
      ["ownWrite", "x.cache", "a"],
      ["ownWrite", "stamp", "a"],
    ];
    const { follow } = await recordEditor(plan, { files: { ".gitignore": "*.cache" }, env });
    expect(await follow(["replay", "run", "--ignore-file", "st*"], { TEXT: "b" })).toMatchObject({
      code: 0,
      report: { allowed: [{ reason: "ignored_file", path: "stamp" }] },
    });
  });

  test("an installed agent starts from the recorded folder, with today's instructions", async () => {
    const plan = [
      ["ownRead", "a.txt"],
      ["ownRead", "new.txt"],
      ["ownRead", "AGENTS.md"],
      ["shell", "true"],
    ];
    const files = { "a.txt": "recorded", "AGENTS.md": "Be brief." };
    const { project, follow } = await recordEditor(plan, { files, env, isInstalled: true });
    project.write("a.txt", "today");
    project.write("new.txt", "today");
    expect(await follow(["replay", "run"])).toMatchObject({ code: 0 });
    expect(await follow(["replay", "run", "--files", "today"])).toMatchObject({ code: 3 });
    project.write("AGENTS.md", "Be thorough.");
    expect(await follow(["replay", "run"])).toMatchObject({ code: 3 });
  });

  test("a fork of an installed agent finds git as it was, and can commit again", async () => {
    const plan = [
      ["write", "a.txt", "blue"],
      ["shell", "git status --short a.txt; git commit -qam agent; git log --format=%s"],
    ];
    const setUp = `git init -q; git config user.name t; git config user.email t@example.com
      echo red > a.txt; git add a.txt; git commit -qm first`;
    const { follow, recorded } = await recordEditor(plan, { setUp, env, isInstalled: true });
    expect(recorded.stdout).toBe(" M a.txt\nagent\nfirst\n");
    expect(await follow(["fork", "run", "--at", "2"])).toMatchObject({ code: 0, stdout: recorded.stdout });
  });

  test("a fork inside a tool finds what that tool's earlier steps changed", async () => {
    const plan = [
      ["nested", ["write", "a.txt", "inner"], ["shell", "cat a.txt > b.txt"]],
      ["ownRead", "b.txt"],
    ];
    const { project, follow } = await recordEditor(plan, { env });
    expect(await follow(["fork", "run", "--at", "3"])).toMatchObject({ code: 0, stdout: "inner\n" });
    expect(project.takeEffects()).toEqual(["nested", "shell"]);
  });

  test("a fork replays after its parent is removed", async () => {
    const plan = [
      ["write", "a.txt", "1"],
      ["ownRead", "b.txt"],
      ["write", "b.txt", "2"],
    ];
    const { project, follow } = await recordEditor(plan, { env });
    const shorter = { PLAN: JSON.stringify(plan.slice(0, 2)) };
    await follow(["fork", "run", "--at", "1", "--name", "fork"], shorter);
    await project.retake(["rm", "run"]);
    expect(await follow(["replay", "fork"], shorter)).toMatchObject({ code: 0, stdout: "(missing)\n" });
  });

  test("a tape that names its folder replays in another checkout", async () => {
    const plan = [
      ["shell", "echo $PWD/a.txt | tee a.txt"],
      ["ownRead", "a.txt"],
    ];
    const { project, env: withPlan } = await recordEditor(plan, { env });
    await project.retake(["export", "run", "-o", "run.retake"]);
    const other = createProject();
    other.copyProgram("files/editor.js", "editor.js");
    const replayed = await other.retake(["replay", project.path("run.retake"), "--", "node", "editor.js"], {
      env: withPlan,
    });
    expect(replayed).toMatchObject({ code: 0, stdout: expect.stringContaining(`${other.dir}/a.txt`) });
  });
});

test("with --live all, served steps write nothing and live ones write real files", async () => {
  const plan = [
    ["ownAppend", "log", "x"],
    ["write", "a.txt", "parent"],
    ["write", "b.txt", "parent"],
  ];
  const { project, env } = await recordEditor(plan);
  rmSync(project.path("a.txt"));
  await project.retake(["fork", "run", "--at", "2", "--live", "all"], { env: { ...env, TEXT: "fork" } });
  const contents = contentsOf(project.dir);
  expect([contents.log, contents["a.txt"], contents["b.txt"]]).toEqual(["x", undefined, "fork"]);
});

test("the commands of parallel tools each get the files that they name", async () => {
  const plan = [
    ["parallel", ["shell", "echo 1 > slow.txt; sleep 1"], ["shell", "sleep 0.3; echo 2 > quick.txt"]],
  ];
  const { project } = await recordEditor(plan);
  expect(await project.json(["files", "run"])).toEqual([
    { step: 2, path: "quick.txt", change: "added" },
    { step: 1, path: "slow.txt", change: "added" },
  ]);
});

test("an ignored file's content stays off the tape", async () => {
  const { project } = await recordEditor([["write", "x.cache", "-"]], {
    files: { ".gitignore": "*.cache" },
    env: { TEXT: "private words" },
  });
  await project.retake(["export", "run", "-o", "run.retake"]);
  expect(readFileSync(project.path("run.retake"), "utf8")).not.toContain("private words");
  expect((await project.retake(["files", "run", "--patch"])).stdout).toContain("+private words");
});

test("--apply keeps a secret that the tape lacks, and never writes a placeholder", async () => {
  const files = {
    "retake.config.json": '{ "redact": { "customer": "cus_[0-9]+" } }',
    "a.txt": "id: cus_1\n",
  };
  const plan = [["shell", 'printf "$TEXT" >> a.txt']];
  const { project, follow } = await recordEditor(plan, { files, env: { TEXT: "parent\\n" } });
  await follow(["fork", "run", "--at", "1", "--name", "plain"], { TEXT: "fork\\n" });
  await follow(["fork", "run", "--at", "1", "--name", "secret"], { TEXT: "also cus_2\\n" });
  expect(await project.retake(["files", "secret", "--apply"])).toMatchObject({ code: 4 });
  await project.retake(["files", "plain", "--apply"]);
  expect(readFileSync(project.path("a.txt"), "utf8")).toBe("id: cus_1\nfork\n");
});
