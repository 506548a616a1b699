import { randomUUID } from "node:crypto";
import { describe, expect, test } from "vitest";
import { serveModel } from "../../support/model.js";
import { createProject } from "../../support/project.js";
import { hasSandbox } from "../../support/sandbox.js";

const ASK = `await fetch(process.env.OPENAI_BASE_URL + "/chat/completions", {
  method: "POST",
  body: JSON.stringify({ model: "gpt-4.1", messages: [{ role: "user", content: "From Node" }] }),
});`;

async function record(command, { files = {}, env = {} } = {}) {
  const project = createProject(files);
  project.copyProgram("curl-agent.sh", "agent");
  const model = await serveModel(() => randomUUID());
  const retake = (args, more) => project.retake(args, { env: { ...model.env, ...env, ...more } });
  const recorded = await retake(["record", "--name", "run", "--", ...command]);
  expect(recorded.code, recorded.stderr).toBe(0);
  project.takeEffects();
  return { project, model, retake, recorded, sent: model.requests.splice(0) };
}

const LAUNCHER = `import { spawn } from "node:child_process";
spawn("./agent", { stdio: "inherit" }).on("exit", (code) => process.exit(code));`;

describe
  .runIf(hasSandbox)
  .each([
    ["the command", ["./agent"], ["model", "model"]],
    ["a child of Node", ["node", "launcher.js"], ["process", "model", "model"]],
    ...(process.execve
      ? [
          [
            "what replaces Node",
            ["node", "-e", 'process.execve("./agent", ["./agent"], process.env)'],
            ["model", "model"],
          ],
        ]
      : []),
  ])("an agent that is not Node, as %s", (_, command, kinds) => {
  const start = () => record(command, { files: { "launcher.js": LAUNCHER } });

  test("is one run that replays offline, and diverges on another task or other output", async () => {
    const { project, model, retake, recorded } = await start();
    expect((await project.json(["show", "run"])).steps.map(({ kind }) => kind)).toEqual(kinds);
    expect(await retake(["replay", "run"])).toMatchObject({ code: 0, stdout: recorded.stdout });
    expect((await retake(["replay", "run"], { TASK: "Goodbye" })).code).toBe(3);
    expect((await retake(["replay", "run"], { BETWEEN: "echo more" })).stderr).toContain("stdout differs");
    expect(model.requests).toEqual([]);
  });

  test("is live only from a fork's cut", async () => {
    const { model, retake, recorded } = await start();
    const forked = await retake(["fork", "run", "--at", String(kinds.length)]);
    expect(forked.code, forked.stderr).toBe(0);
    const [before, after] = [recorded, forked].map(({ stdout }) => stdout.trim().split(/\s+/));
    expect([after[0] === before[0], after[1] === before[1], model.requests.length]).toEqual([true, false, 1]);
  });

  test("is refused before it starts where there is no sandbox", async () => {
    const { project, retake } = await start();
    const refused = await retake(["replay", "run"], { RETAKE_SANDBOX: "off" });
    expect(refused).toMatchObject({ code: 4, stderr: expect.stringContaining("unset RETAKE_SANDBOX") });
    expect(project.takeEffects()).toEqual([]);
  });
});

describe("Node below a program that is not", () => {
  test("is the run, and is recorded once, where that program only launches it", async () => {
    const files = { "agent.js": ASK, "start.sh": "for script in agent.js; do node $script; done" };
    const { project, sent } = await record(["sh", "start.sh"], { files });
    expect(await project.json(["list"])).toMatchObject([{ name: "run", totals: { modelCalls: 1 } }]);
    expect(sent).toHaveLength(1);
  });

  test("is recorded where that program has only asked for the list of models", async () => {
    const files = { "agent.js": ASK, "start.sh": "curl -s $OPENAI_BASE_URL/models >&2; node agent.js" };
    const { project } = await record(["sh", "start.sh"], { files });
    expect((await project.json(["list"])).map(({ totals }) => totals.modelCalls)).toContain(1);
  });

  test("has no tape where it is an agent's server, and made a step before the agent did", async () => {
    const files = {
      "server.js": `import { execSync } from "node:child_process";
        execSync("echo ready", { stdio: "inherit" });
        process.stdin.resume();`,
      "start.sh": "coproc node server.js; read -u $COPROC; ./agent; kill $COPROC_PID",
    };
    const { project } = await record(["bash", "start.sh"], { files });
    expect(await project.json(["list"])).toMatchObject([{ name: "run", totals: { modelCalls: 2 } }]);
  });

  test("has no tape where it is an agent's tool", async () => {
    const { project } = await record(["./agent"], {
      files: { "tool.js": ASK },
      env: { BETWEEN: "node tool.js" },
    });
    expect(await project.json(["list"])).toMatchObject([{ totals: { modelCalls: 2 } }]);
  });
});

test("a run in which the proxy saw no request says why, and is never identical", async () => {
  const project = createProject();
  const recorded = await project.retake(["record", "--", "uname"]);
  expect(recorded.stderr).toMatch(/the proxy saw no request.*--proxy/);
  expect((await project.retake(["replay", "last", "--run-tools"])).code).toBe(4);
});

test("a launcher whose child ignored the proxy is warned of, when recorded and when replayed", async () => {
  const files = { "launcher.js": LAUNCHER.replace('"./agent"', '"env", ["no_proxy=*", "./agent"]') };
  const { retake, recorded, sent } = await record(["node", "launcher.js"], { files });
  const replayed = await retake(["replay", "run"]);
  expect(sent).toHaveLength(2);
  for (const { stderr } of [recorded, replayed]) expect(stderr).toContain("no model call was recorded");
});
