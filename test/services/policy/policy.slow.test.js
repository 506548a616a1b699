import { join } from "node:path";
import { expect, test } from "vitest";
import { createProject, ROOT } from "../../support/project.js";
import { expectIdenticalReplay, record } from "../../support/runs.js";
import { flipsOf, lookupProject, plainTape, projectWith } from "./support.js";

const stopping = (key, verdict) =>
  `export default [{ name: "no-${key}", before: ({ args }) => args.key === "${key}" ? ${JSON.stringify(verdict)} : undefined }];`;
const budgeted = (options) =>
  `import { budget } from "retake/hooks"; export default [budget(${JSON.stringify({ ...options, whenDenied: "skip" })})];`;
const SKIP = { action: "skip", output: "Not allowed", reason: "Private" };

async function verdictsOf(project, run = "last") {
  const { steps } = await project.json(["show", run]);
  return steps.flatMap(({ n, verdicts = [] }) =>
    verdicts.map(({ hook, action }) => `${n} ${hook} ${action}`),
  );
}

test("a skip by record --policy is kept by replay, fork and retake policy", async () => {
  const { project, env } = await lookupProject();
  project.write("policy.js", stopping("c", SKIP));
  const recorded = await record(project, { env }, "agent.js", ["--policy", "policy.js", "--name", "guarded"]);
  expect(recorded.stdout).toContain("Not allowed");
  expect(project.takeEffects()).toEqual(["a", "b"]);
  const verdicts = ["2 no-c continue", "3 no-c continue", "5 no-c skip"];
  expect(await verdictsOf(project)).toEqual(verdicts);
  await expectIdenticalReplay(project, recorded, { env });

  const forked = await project.retake(["fork", "guarded", "--at", "3"], { env });
  expect(forked.stdout).toContain("Not allowed");
  expect(project.takeEffects()).toEqual(["b"]);
  expect(await verdictsOf(project)).toEqual(verdicts);

  expect(await flipsOf(project, stopping("c", SKIP))).toEqual([]);
  project.write("new-policy.js", stopping("a", { action: "terminate", reason: "Never\x1b[2J" }));
  const { code, stdout } = await project.retake(["policy", "new-policy.js", "guarded", "--fail-on-flip"]);
  expect(code).toBe(3);
  expect(stdout).toMatch(/step 2 +lookup .*"a".*\n +continue → terminate by no-a: Never\\x1b/);
  expect(stdout).toMatch(/step 5 .*\n +skip by no-c → continue/);
  expect(stdout).toContain("2 verdicts would flip, in 1 run");
  expect(project.takeEffects()).toEqual([]);
});

test("a terminate by record --policy is kept by replay and retake policy", async () => {
  const { project, env } = await lookupProject();
  project.write("policy.js", stopping("b", { action: "terminate", reason: "Over the limit" }));
  const recorded = await record(project, { env }, "agent.js", ["--policy", "policy.js"]);
  expect(recorded.stdout).toContain("tool dispatch terminated: Over the limit");
  expect(project.takeEffects()).toEqual(["a", "c"]);
  expect(await verdictsOf(project)).toContain("3 no-b terminate");
  await expectIdenticalReplay(project, recorded, { env });
  expect(await flipsOf(project, "export default [];")).toEqual(["3 terminate→continue"]);
});

test("a fork's budget counts the served calls that had run", async () => {
  const { project, env } = await lookupProject();
  project.write("skip.js", stopping("a", SKIP));
  project.write("limits.js", budgeted({ calls: 1 }));
  project.write(
    "policy.js",
    'import skip from "./skip.js"; import limits from "./limits.js"; export default [...skip, ...limits];',
  );
  await record(project, { env }, "agent.js", ["--policy", "policy.js", "--name", "guarded"]);
  expect(project.takeEffects()).toEqual(["b"]);
  for (const [at, ran] of Object.entries({ 3: ["b"], 4: [] })) {
    expect((await project.retake(["fork", "guarded", "--at", at], { env })).code).toBe(0);
    expect(project.takeEffects()).toEqual(ran);
  }
});

test("each run is evaluated with fresh state", async () => {
  const tape = await plainTape();
  const project = projectWith(tape);
  project.write("copy.retake", tape.text);
  project.write("limits.js", budgeted({ calls: 2 }));
  const flips = await flipsOf(project, 'export { default } from "./limits.js";', "last", "copy.retake");
  expect(flips).toEqual(["5 continue→skip", "5 continue→skip"]);
});

test("budgets see what model calls spent", async () => {
  const project = projectWith(await plainTape());
  const [{ usage, costUsd }] = (await project.json(["show", "last"])).steps;
  for (const limit of [{ tokens: usage.inputTokens + usage.outputTokens + 1 }, { usd: costUsd * 1.01 }]) {
    expect(await flipsOf(project, budgeted(limit))).toEqual(["5 continue→skip"]);
  }
});

test.each([
  ["budgets see parallel calls", budgeted({ inFlight: { calls: 1 } }), ["3 continue→skip"]],
  [
    "hooks see recorded results, without their output reaching the report",
    `let seen; export default [{ after({ output }) { seen = output.key; console.log("noise"); },
      before: () => { if (seen === "b") throw new Error("Enough"); } }];`,
    ["5 continue→error"],
  ],
  [
    "a hook may wait for another call to end",
    `let last; const releases = new Map();
    export default [{
      async before(call) { const earlier = last; last = new Promise((go) => releases.set(call, go)); await earlier; },
      after: ({ call }) => releases.get(call)(),
    }];`,
    [],
  ],
])("%s", async (_, source, flips) => {
  expect(await flipsOf(projectWith(await plainTape()), source)).toEqual(flips);
});

test("the calls evaluated include those that dispatch skipped, but none inside a stopped call", async () => {
  const project = createProject({
    "agent.js": `
      import { tool } from "retake";
      import { dispatch } from "retake/hooks";
      const inner = tool("inner", () => 1);
      const hooks = [{ name: "own", before: ({ args }) => (args.key === "b" ? { action: "skip" } : undefined) }];
      const calls = ["a", "b"].map((key) => ({ name: "outer", args: { key } }));
      await dispatch({ tools: { outer: () => inner({ key: "a" }) }, calls, hooks });`,
  });
  await record(project);
  expect(await flipsOf(project, stopping("a", SKIP))).toEqual(["1 continue→skip", "null skip→continue"]);
  expect(await flipsOf(project, stopping("b", SKIP))).toEqual([]);
});

test("imported runs are evaluated at the time of their calls", async () => {
  const project = createProject({
    "policy.js": `export default [{ before: () => ({ action: "skip", reason: new Date().toISOString() }) }];`,
  });
  const [{ id, createdAt, totals }] = await project.json([
    "import",
    join(ROOT, "test/fixtures/formats/codex.jsonl"),
  ]);
  const { flips } = await project.json(["policy", "policy.js"]);
  expect(flips.length).toBeGreaterThanOrEqual(totals.toolCalls);
  expect(flips[0].run).toBe(id);
  expect(flips[0].after.reason.slice(0, 10)).toBe(createdAt.slice(0, 10));
});

test("a damaged run does not stop the others from being evaluated", async () => {
  const project = projectWith(await plainTape());
  project.write("policy.js", stopping("c", SKIP));
  project.write(".retake/runs/damaged.retake", "not a tape\n");
  const { code, stdout } = await project.retake(["policy", "policy.js", "--json"]);
  expect(code).toBe(2);
  expect(JSON.parse(stdout)).toMatchObject({ problems: [{ run: "damaged" }], flips: [{ step: 5 }] });
});

test.each([
  [undefined, "There is no policy file"],
  ["export default [", "could not be loaded"],
  ["export default {};", "not an array of hooks"],
  ["export default [];", "holds no runs"],
])("the policy %j is refused clearly", async (source, words) => {
  const project = createProject(source && { "policy.js": source });
  const result = await project.retake(["policy", "policy.js"]);
  expect(result).toMatchObject({ code: 2, stdout: "", stderr: expect.stringContaining(words) });
});
