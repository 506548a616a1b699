import { spawnSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { buildSync } from "esbuild";
import { describe, expect, test } from "vitest";
import { serveModel } from "../support/model.js";
import { createProject } from "../support/project.js";
import { hasSandbox } from "../support/sandbox.js";

const hasPython = spawnSync("python3", ["--version"]).status === 0;
const chat = ({ model }) => `${model} says ${randomUUID()}`;

async function recordPython(script, extra = {}) {
  const project = createProject();
  project.copyProgram("http/agent.py", "agent.py");
  const model = await serveModel(script);
  const retake = (args, env) => project.retake(args, { env: { ...model.env, ...extra, ...env } });
  const recorded = await retake(["record", "--proxy", "--name", "py", "--", "python3", "agent.py"]);
  return { project, model, retake, recorded, sent: model.requests.splice(0) };
}

describe.skipIf(!hasPython || !hasSandbox)("a Python agent", () => {
  test("is recorded through the proxy, and replays with no provider and no key", async () => {
    const { project, model, recorded, sent } = await recordPython(chat);
    expect(recorded.code, recorded.stderr).toBe(0);
    expect(sent[0].headers).toMatchObject({
      authorization: `Bearer ${model.env.OPENAI_API_KEY}`,
      host: new URL(model.url).host,
    });

    const [first, second] = recorded.stdout.split("\n");
    expect(await project.json(["show", "py"])).toMatchObject({
      status: "completed",
      steps: [
        { kind: "model", protocol: "openai-chat", text: first },
        { kind: "model", protocol: "anthropic-messages", text: second },
      ],
    });

    model.close();
    const replayed = await project.retake(["replay", "py"]);
    expect(replayed.code, replayed.stderr).toBe(0);
    expect(replayed.stdout).toBe(recorded.stdout);
  });

  test("diverges on an edited prompt, another exit code or other output", async () => {
    const { project, model, retake } = await recordPython(chat);
    const edited = await retake(["replay", "py"], { GREETING: "Good evening" });
    expect(edited.code, edited.stderr).toBe(3);
    expect(edited.stderr).toContain("Good evening");
    expect((await retake(["replay", "py"], { EXIT_CODE: "5" })).code).toBe(3);

    project.write("noisy.py", 'print("Starting")\nimport agent\n');
    const noisy = ["--", "python3", "noisy.py"];
    expect((await retake(["replay", "py", ...noisy])).code).toBe(3);
    expect((await retake(["replay", "py", "--ignore-stdout", ...noisy])).code).toBe(0);
    expect(model.requests).toEqual([]);
  });

  test("keeps its exit code", async () => {
    const { project, recorded, retake } = await recordPython(chat, { EXIT_CODE: "7" });
    expect(recorded.code).toBe(7);
    expect((await project.json(["show", "py"])).status).toBe("failed");
    expect((await retake(["replay", "py"])).code).toBe(0);
  });

  test("runs its tools again in the sandbox, and without that is refused unless they may really run", async () => {
    const script = (request) =>
      request.turn === 0 && request.protocol === "openai-chat"
        ? { toolCalls: [{ name: "lookup", args: {} }] }
        : chat(request);
    const { project, model, recorded, retake } = await recordPython(script);
    expect(recorded.stderr).toContain("--run-tools");
    expect(project.takeEffects()).toEqual(["lookup"]);

    const refused = await retake(["replay", "py"], { RETAKE_SANDBOX: "off" });
    expect(refused.code, refused.stderr).toBe(4);
    expect(project.takeEffects()).toEqual([]);
    expect(await retake(["replay", "py"])).toMatchObject({ code: 0, stdout: recorded.stdout });
    expect(project.takeEffects()).toEqual(["lookup"]);
    expect(await retake(["replay", "py", "--run-tools"])).toMatchObject({ code: 0, stdout: recorded.stdout });
    expect(model.requests).toEqual([]);
  });

  test("is killed with the wrapper that started it, before it can handle a divergence", async () => {
    const { project, retake } = await recordPython(chat);
    project.write(
      "careful.py",
      'try:\n    import agent\nfinally:\n    import os; os.write(2, b"effect: handled\\n")\n',
    );
    const edited = await retake(["replay", "py", "--", "sh", "-c", "python3 careful.py; true"], {
      GREETING: "Hi",
    });
    expect(edited.code, edited.stderr).toBe(3);
    expect(project.takeEffects()).toEqual([]);
  });

  test("forks, and the fork replays by itself", async () => {
    const { model, recorded, retake } = await recordPython(chat);
    const forked = await retake(["fork", "py", "--at", "2", "--model", "claude-haiku-4-5", "--name", "fork"]);
    expect(forked.code, forked.stderr).toBe(0);
    const [first, second] = forked.stdout.split("\n");
    expect(first).toBe(recorded.stdout.split("\n")[0]);
    expect(second).toContain("claude-haiku-4-5 says");
    expect(await retake(["replay", "fork"])).toMatchObject({ code: 0, stdout: forked.stdout });
    expect(model.requests).toHaveLength(1);
  });
});

test.runIf(hasSandbox)("a bundled Node agent is recorded once, by the proxy", async () => {
  const project = createProject();
  project.copyProgram("frameworks", ".");
  const banner = { js: 'const require = (await import("node:module")).createRequire(import.meta.url);' };
  const files = { entryPoints: [project.path("static.ts")], outfile: project.path("bundle.js") };
  buildSync({ ...files, bundle: true, platform: "node", format: "esm", banner });
  const { env, requests } = await serveModel(chat);

  const recorded = await project.retake(["record", "--proxy", "--", process.execPath, "bundle.js"], { env });
  expect(await project.json(["list"])).toMatchObject([{ totals: { modelCalls: 1 } }]);
  expect(await project.retake(["replay", "last"], { env })).toMatchObject({
    code: 0,
    stdout: recorded.stdout,
  });
  expect(requests).toHaveLength(1);
});

test("a run in which the proxy saw no request says so, and is never identical", async () => {
  const project = createProject();
  const recorded = await project.retake(["record", "--proxy", "--", "true"]);
  expect(recorded.stderr).toContain("the proxy saw no request");
  expect((await project.retake(["replay", "last", "--run-tools"])).code).toBe(4);
});

test.each([
  [["--", "no-such-command"], {}, "there is no such command"],
  [["--", "true"], { OPENAI_BASE_URL: "api.example" }, "OPENAI_BASE_URL is not an HTTP URL"],
  [["--policy", "policy.js", "--", "true"], {}, "A policy cannot"],
])("record --proxy %j is bad usage", async (args, env, message) => {
  const { code, stderr } = await createProject().retake(["record", "--proxy", ...args], { env });
  expect(stderr).toContain(message);
  expect(code).toBe(2);
});
