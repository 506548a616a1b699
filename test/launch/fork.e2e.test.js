import { readFileSync, rmSync } from "node:fs";
import { expect, test } from "vitest";
import { createProject } from "../support/project.js";
import { expectIdenticalReplay, loopProject, record, tapePaths } from "../support/runs.js";
import { branch } from "./branch.js";

async function recordedLoop(env) {
  const loop = await loopProject(env);
  await record(loop.project, { env: loop.env }, "agent.js", ["--name", "parent"]);
  loop.project.takeEffects();
  loop.model.requests.length = 0;
  return loop;
}

test("a fork between two parallel tools makes just the live calls from there on", async () => {
  const { project, model, env } = await recordedLoop();
  const fork = await branch(project, ["fork", "parent", "--at", "3"], { env });
  expect(fork.code, fork.stderr).toBe(0);
  expect(model.requests).toHaveLength(2);
  expect(project.takeEffects()).toEqual(["b", "c"]);
  expect(fork.header.forkedFrom.step).toBe(3);
  expect(fork.starts.filter(({ reused }) => reused).map(({ n }) => n)).toEqual([1, 2]);
});

test("a fork names the tools it skipped, leaves its parent alone, and replays without it", async () => {
  const { project, env } = await recordedLoop();
  const [parentPath] = tapePaths(project);
  const before = readFileSync(parentPath);
  const fork = await branch(project, ["fork", "parent", "--at", "5", "--result", '{"stock":0}'], { env });
  expect(fork.stdout).toContain('{"stock":0}');
  expect(fork.stderr).toContain("lookup ×2");
  expect(project.takeEffects()).toEqual([]);
  expect(readFileSync(parentPath)).toEqual(before);

  rmSync(parentPath);
  await expectIdenticalReplay(project, fork);
});

test.each([{}, { STREAM: "1" }])("a model's reply or failure can be injected, with %o", async (mode) => {
  const { project, model, env } = await recordedLoop(mode);
  const said = await branch(project, ["fork", "parent", "--at", "4", "--result", '"No need."'], { env });
  expect(said.stdout).toMatch(/No need\.\n$/);
  const failed = await branch(project, ["fork", "parent", "--at", "4", "--fail", "Out of credit"], { env });
  expect(failed).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("Out of credit"),
    report: { outcome: "failed" },
  });
  expect(model.requests).toHaveLength(0);

  const calls = JSON.stringify({ toolCalls: [{ name: "lookup", args: { key: "z" } }] });
  const called = await branch(project, ["fork", "parent", "--at", "4", "--result", calls], { env });
  expect(project.takeEffects()).toEqual(["z"]);
  await expectIdenticalReplay(project, called, { env: mode });
});

test("a model and system prompt patch live requests, and forks of the fork inherit them", async () => {
  const { project, model, env } = await recordedLoop();
  const system = `Rhyme with ${env.OPENAI_API_KEY}.`;
  const args = ["fork", "parent", "--at", "4", "--model", "gpt-5", "--system", system, "--name", "patched"];
  await expectIdenticalReplay(project, await branch(project, args, { env }));
  const second = await branch(project, ["fork", "patched", "--at", "6"], { env });
  expect(model.requests.map(({ json }) => [json.model, json.messages[0].content])).toEqual(
    Array(3).fill(["gpt-5", system]),
  );
  expect(second.header.patches.system).toBe("Rhyme with <secret:OPENAI_API_KEY>.");
  expect(second.starts.filter(({ sent }) => sent).map(({ n }) => n)).toEqual([4, 6]);
});

test("a fork after the program has changed names the mismatch and makes no run", async () => {
  const { project, model, env } = await recordedLoop();
  const fork = await branch(project, ["fork", "parent", "--at", "4"], { env: { ...env, PROMPT: "Edited." } });
  expect(fork).toMatchObject({ code: 3, stderr: expect.stringContaining("+ Edited."), report: { runs: [] } });
  expect(model.requests).toHaveLength(0);
  expect(tapePaths(project)).toHaveLength(1);
});

test("--at divergence goes live only where the run first differs", async () => {
  const { project, model, env } = await recordedLoop();
  const source = readFileSync(project.path("agent.js"), "utf8");
  const unchanged = await branch(project, ["fork", "parent", "--at", "divergence"], { env });
  expect(unchanged.header.forkedFrom.step).toBe(7);
  expect(unchanged.stderr).toContain("every step came from the tape");
  expect(model.requests).toHaveLength(0);

  project.write(
    "agent.js",
    source.replace("content: JSON.stringify(result)", "content: JSON.stringify([result])"),
  );
  const fork = await branch(project, ["fork", "parent", "--at", "divergence"], { env });
  expect(fork.header.forkedFrom.step).toBe(4);
  expect(fork.stderr).not.toContain("every step came from the tape");
  expect(model.requests).toHaveLength(2);
  expect(project.takeEffects()).toEqual(["c"]);
  await expectIdenticalReplay(project, fork);
});

test('a { replay: "run" } tool is not run on replay where a policy stopped it or a fork answered it', async () => {
  const project = createProject({
    "policy.js":
      'export default [{ before: ({ args }) => (args === "b" ? { action: "skip", output: "no" } : null) }];',
    "agent.js": `
      import { tool } from "retake";
      const note = tool("note", async (text) => console.error("effect:", text), { replay: "run" });
      for (const text of "abc") console.log(await note(text));`,
  });
  await record(project, {}, "agent.js", ["--policy", "policy.js"]);
  await branch(project, ["fork", "last", "--at", "1", "--result", "1"]);
  project.takeEffects();
  expect(await project.retake(["replay", "last"])).toMatchObject({ code: 0, stdout: "1\nno\nundefined\n" });
  expect(project.takeEffects()).toEqual(["c"]);
});

test("five forks make five live calls and five runs", async () => {
  const { project, model, env } = await recordedLoop();
  const { code, report } = await branch(project, ["fork", "last", "--at", "6", "--times", "5"], { env });
  expect(code).toBe(0);
  expect(new Set(report.runs).size).toBe(5);
  expect(model.requests).toHaveLength(5);
  expect(tapePaths(project)).toHaveLength(6);
});

test("a fork without its key is refused before any call", async () => {
  const { project, model, env } = await recordedLoop();
  const fork = await branch(project, ["fork", "parent", "--at", "4"], {
    env: { OPENAI_BASE_URL: env.OPENAI_BASE_URL },
  });
  expect(fork).toMatchObject({ code: 4, stderr: expect.stringContaining("Set OPENAI_API_KEY") });
  expect(model.requests).toHaveLength(0);
});

const SUB_AGENT = `
  import { tool } from "retake";
  const log = (name) => console.error("effect:", name);
  const inner = (name) => tool(name, async () => (log(name), Math.random()));
  const subAgent = tool("sub-agent", async () => {
    const id = crypto.randomUUID();
    return [await inner("a")(id), await inner("b")(id), await inner("c")(id)];
  });
  console.log(await subAgent(), await inner("d")());`;

test("a fork inside a sub-agent serves its finished steps, and one after it keeps them on the tape", async () => {
  const project = createProject({ "agent.js": SUB_AGENT });
  await record(project, {}, "agent.js", ["--name", "parent"]);
  project.takeEffects();

  const inside = await branch(project, ["fork", "parent", "--at", "4"]);
  expect(project.takeEffects()).toEqual(["c", "d"]);
  await expectIdenticalReplay(project, inside);

  const after = await branch(project, ["fork", "parent", "--at", "5"]);
  expect(after.starts.map(({ name, parent }) => `${name}:${parent ?? ""}`)).toEqual([
    "sub-agent:",
    "a:1",
    "b:1",
    "c:1",
    "d:",
  ]);
  await branch(project, ["fork", "last", "--at", "3"]);
  expect(project.takeEffects()).toEqual(["d", "b", "c", "d"]);
});

test.each([
  ["by typing", "ask()"],
  ["through step()", 'step("approval", ask)'],
])(
  "an approval given %s is served on replay, and asked for again by an earlier fork",
  async (_how, approval) => {
    const project = createProject({
      "agent.js": `
      import { createInterface } from "node:readline/promises";
      import { step } from "retake";
      async function ask() {
        const lines = createInterface({ input: process.stdin });
        return lines.question("").finally(() => lines.close());
      }
      await step("one", async () => 1);
      await step("two", async () => 2);
      console.log("approved:", await ${approval});`,
    });
    const recorded = await record(project, { input: "yes\n" });
    await expectIdenticalReplay(project, recorded, { input: "ignored\n" });
    const fork = await branch(project, ["fork", "last", "--at", "2"], { input: "no\n" });
    expect(fork.stdout).toBe("approved: no\n");
    await expectIdenticalReplay(project, fork);
  },
);
