import { cpSync, readFileSync, statSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { serveModel } from "../support/model.js";
import { createProject } from "../support/project.js";
import { expectIdenticalReplay, loopProject, record, tapeEvents, tapePaths } from "../support/runs.js";

describe.each([{}, { STREAM: "1" }])("a plain loop with %o", (mode) => {
  test("replays with no key, no request and no tool run", async () => {
    const { project, model, env } = await loopProject(mode);
    const recorded = await record(project, { env });
    expect(project.takeEffects()).toEqual(["a", "b", "c"]);

    await expectIdenticalReplay(project, recorded, { env: mode }, ["--report", "report.json"]);
    expect(model.requests).toHaveLength(3);
    expect(project.takeEffects()).toEqual([]);
    expect(tapePaths(project)).toHaveLength(1);
    expect(JSON.parse(readFileSync(project.path("report.json")))).toMatchObject({
      outcome: "identical",
      divergence: null,
    });
  });
});

test("an edited prompt stops the program, and names the step and the change", async () => {
  const { project, model, env } = await loopProject();
  await record(project, { env });
  const { code, stdout, stderr } = await project.retake(["replay", "last", "--report", "report.json"], {
    env: { ...env, PROMPT: "Be thorough." },
  });
  expect(code).toBe(3);
  expect(stdout).toBe("");
  expect(stderr).toMatch(
    /step 1 .*\n\s+messages\[0\]\.content \(system\)\n\s+- Be brief\..*\n\s+\+ Be thorough\./,
  );
  expect(model.requests).toHaveLength(3);
  const report = JSON.parse(readFileSync(project.path("report.json")));
  expect(report).toMatchObject({ outcome: "diverged", divergence: { step: 1, reason: "changed" } });
});

test("a tool that was not captured is refused without the sandbox, unless asked for", async () => {
  const { project, env } = await loopProject({ UNWRAPPED: "1", RETAKE_SANDBOX: "off" });
  const recorded = await record(project, { env });
  expect(recorded.stderr).toContain("--run-tools");
  project.takeEffects();

  const refused = await project.retake(["replay", "last"], { env });
  expect(refused.code).toBe(4);
  expect(refused.stderr).toContain('tool("lookup", fn)');
  expect((await project.retake(["fork", "last", "--at", "5"], { env })).code).toBe(4);
  expect(project.takeEffects()).toEqual([]);

  await expectIdenticalReplay(project, recorded, { env }, ["--run-tools"]);
  expect(project.takeEffects()).toEqual(["a", "b", "c"]);
});

test("stdout and the exit code are compared, but not colours or what tools print", async () => {
  const project = createProject({
    "agent.js": `
      import { step } from "retake";
      await step("noisy", async () => console.log("from the tool"));
      console.log(process.env.TEXT ?? "same");
      process.on("exit", () => { console.log("bye"); process.exitCode = Number(process.env.CODE ?? 7); });`,
  });
  const recorded = await record(project, { exitCode: 7 });
  expect(recorded.stdout).toBe("from the tool\nsame\nbye\n");

  const replay = (env, ...flags) => project.retake(["replay", "last", ...flags], { env });
  expect(await replay({ TEXT: "\x1b[31msame\x1b[39m" })).toMatchObject({ code: 0 });
  expect(await replay({ TEXT: "other" })).toMatchObject({
    code: 3,
    stderr: expect.stringMatching(/- same\n\s+\+ other/),
  });
  expect(await replay({ TEXT: "other" }, "--ignore-stdout")).toMatchObject({ code: 0 });
  expect(await replay({ CODE: "0" })).toMatchObject({
    code: 3,
    stderr: expect.stringContaining("exited with 0"),
  });
});

test("a call that is left out is a divergence", async () => {
  const project = createProject({
    "agent.js": `
      import { step } from "retake";
      for (const name of process.env.STEPS ?? "ab") await step(name, async () => name);`,
  });
  await record(project);
  expect(await project.retake(["replay", "last"], { env: { STEPS: "b" } })).toMatchObject({
    code: 3,
    stderr: expect.stringContaining("step 1 (effect a): the program never made this call"),
  });
});

test("fields named as volatile, key order, headers and host are not matched", async () => {
  const model = await serveModel(() => "Hello");
  const project = createProject({
    "agent.js": `
      const fields = [["model", "m"], ["messages", []], ["metadata", { pid: process.pid }]];
      const body = JSON.stringify(Object.fromEntries(process.env.URL ? fields : fields.reverse()));
      const headers = { "content-type": "application/json", "x-pid": process.pid };
      const url = (process.env.URL ?? "http://localhost:1") + "/v1/chat/completions?key=" + process.pid;
      console.log((await fetch(url, { method: "POST", headers, body })).status);`,
  });
  const recorded = await record(project, { env: { URL: model.url } });
  expect((await project.retake(["replay", "last"])).stderr).toContain("metadata.pid");
  await expectIdenticalReplay(project, recorded, {}, ["--ignore-field", "metadata.pid"]);
  project.write("retake.config.json", '{ "ignoreFields": ["*.pid"] }');
  await expectIdenticalReplay(project, recorded);
});

test("a tape from elsewhere never chooses what is executed", async () => {
  const { project, env } = await loopProject();
  const recorded = await record(project, { env });
  const other = createProject();
  other.copyProgram("runtime/loop.js", "renamed.js");
  cpSync(tapePaths(project)[0], other.path("run.retake"));
  cpSync(project.store, other.store, { recursive: true });

  for (const run of ["run.retake", "last"]) {
    expect(await other.retake(["replay", run])).toMatchObject({ code: 4, stdout: "" });
    const replayed = await other.retake(["replay", run, "--", process.execPath, "renamed.js"]);
    expect(replayed).toMatchObject({ code: 0, stdout: recorded.stdout });
  }
});

test("a program that crosses nothing is still a run", async () => {
  const project = createProject({ "agent.js": "console.log(Date.now(), Math.random());" });
  const recorded = await project.retake(["record", "--", "sh", "-c", "true; node agent.js; true"]);
  await expectIdenticalReplay(project, recorded);
});

test("a command in which nothing was recorded is not run again", async () => {
  const project = createProject();
  expect((await project.retake(["record", "--", "sh", "-c", "echo effect: ran >&2"])).stderr).toContain(
    "--proxy",
  );
  expect((await project.retake(["replay", "last"])).code).toBe(4);
  expect(project.takeEffects()).toEqual(["ran"]);
});

test("the preload records without the command line", async () => {
  const { project, env } = await loopProject({ RETAKE_NAME: "registered" });
  const recorded = await project.node(["--import", "retake/register", "agent.js"], { env });
  expect(recorded).toMatchObject({ code: 0, stderr: "" });
  const [tape] = tapePaths(project);
  expect(statSync(tape).mode & 0o777).toBe(0o600);
  expect(tapeEvents(tape).at(-1)).toMatchObject({ type: "run.end", status: "completed" });
  const replayed = await project.retake(["replay", "registered"]);
  expect(replayed).toMatchObject({ code: 0, stdout: recorded.stdout });
});

test("user errors get a cause and a next step, and no stack", async () => {
  const { project, env } = await loopProject();
  await record(project, { env }, "agent.js", ["--name", "checkout"]);
  const cases = [
    [["replay", "chekout"], /Did you mean[\s\S]*checkout/],
    [["record", "--", "node agent.js"], /no such command\nLeave out the quotes/],
    [["record", "--policy", "none.js", "--", "node"], /no policy file/],
    [["record", "--redact", "(", "--", "node"], /pattern .* not valid/],
    [["fork", "last", "--at", "99"], /steps are numbered 1 to 6/],
    [["fork", "last", "--at", "2", "--result", "{oops"], /not JSON/],
    [["fork", "last", "--at", "1", "--result", "7"], /not a reply/],
    [["resume", "last"], /nothing to resume/],
  ];
  for (const [args, message] of cases) {
    const { code, stderr } = await project.retake(args);
    expect(stderr).toMatch(message);
    expect(stderr).not.toMatch(/\n\s+at /);
    expect(code).toBe(2);
  }
  expect(tapePaths(project)).toHaveLength(1);
});
