import { randomUUID } from "node:crypto";
import { expect, test } from "vitest";
import { serveModel } from "../../support/model.js";
import { createProject } from "../../support/project.js";
import { tapePaths } from "../../support/runs.js";
import { hasSandbox } from "../../support/sandbox.js";
import { kindsOf } from "../launched.js";

async function record(code) {
  const project = createProject({
    "main.js": `import { execSync, spawnSync } from "node:child_process";${code}`,
  });
  project.copyProgram("curl-agent.sh", "agent");
  const model = await serveModel(() => randomUUID());
  const retake = (args, more) => project.retake(args, { env: { ...model.env, ...more } });
  const recorded = await retake(["record", "--name", "run", "--", "node", "main.js"]);
  expect(recorded).toMatchObject({ code: 0, stderr: expect.not.stringContaining("could not") });
  project.takeEffects();
  model.requests.length = 0;
  return { project, model, retake, recorded };
}

test("a child that has to wait for a synchronous command is named", async () => {
  const { recorded } = await record(`import { spawn } from "node:child_process";
    spawn("./agent", { stdio: "ignore" });
    execSync("env sleep 4");`);
  expect(recorded.stderr).toContain("`./agent` cannot make a request");
});

test.runIf(hasSandbox)(
  "a native agent that a launcher waits for is the run, and is live only from a cut",
  async () => {
    const { project, model, retake, recorded } = await record(
      'execSync("env true"); process.exit(spawnSync("./agent", { stdio: "inherit" }).status);',
    );
    expect(await kindsOf(project, "run")).toEqual(["model", "model"]);
    expect(recorded.stdout.trim().split(/\s+/)).toHaveLength(2);
    const refused = await retake(["replay", "run"], { RETAKE_SANDBOX: "off" });
    expect(refused).toMatchObject({ code: 4, stderr: expect.stringContaining("unset RETAKE_SANDBOX") });
    expect(project.takeEffects()).toEqual([]);

    expect(await retake(["replay", "run"])).toMatchObject({ code: 0, stdout: recorded.stdout });
    expect((await retake(["replay", "run"], { TASK: "Goodbye" })).code).toBe(3);
    expect((await retake(["replay", "run"], { BETWEEN: "echo more" })).stderr).toContain("stdout differs");
    const forked = await retake(["fork", "run", "--at", "2"]);
    expect(forked).toMatchObject({ code: 0, stderr: expect.stringContaining("going live at step 2") });
    const [before, after] = [recorded, forked].map(({ stdout }) => stdout.trim().split(/\s+/));
    expect([after[0] === before[0], after[1] === before[1], model.requests.length]).toEqual([true, false, 1]);
  },
);

test.runIf(hasSandbox)(
  "a script that asks an agent twice stays the run, and both agents replay",
  async () => {
    const { project, model, retake, recorded } = await record(
      'for (const task of ["a", "b"]) console.log(execSync("TASK=" + task + " ./agent").length);',
    );
    expect(await kindsOf(project, "run")).toEqual(["process", "process"]);
    expect(await retake(["replay", "run"])).toMatchObject({ code: 0, stdout: recorded.stdout });
    expect(model.requests).toEqual([]);
  },
);

test("a command that makes a request but calls no model is served, with no sandbox", async () => {
  const { project, retake, recorded } = await record(
    'console.log(String(execSync("curl --silent $OPENAI_BASE_URL/other")));',
  );
  expect(recorded.stdout).toContain("Not a model call");
  expect(tapePaths(project)).toHaveLength(1);
  const served = await retake(["replay", "run"], { RETAKE_SANDBOX: "off" });
  expect(served).toMatchObject({ code: 0, stdout: recorded.stdout });
});

test.runIf(hasSandbox)(
  "an agent that has a profile is served the input that was piped to its launcher",
  async () => {
    const project = createProject({
      "main.cjs": 'require("child_process").spawnSync("./codex", { stdio: "inherit" });',
    });
    project.copyProgram("terminal/chat.sh", "codex");
    const { env } = await serveModel(() => randomUUID());
    const recorded = await project.retake(["record", "--", "node", "main.cjs"], { env, input: "One\nTwo\n" });
    expect(await kindsOf(project, "last")).toEqual(["model", "model"]);
    expect(await project.retake(["replay", "last"], { env })).toMatchObject({
      code: 0,
      stdout: recorded.stdout,
    });
  },
);
