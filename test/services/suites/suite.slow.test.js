import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { once, recordTape, shopProject } from "../support.js";

const BASELINE = { passRate: 1, cases: { "A1.retake": 1, "B2.retake": 1 } };

async function refundProject(files) {
  const config = JSON.stringify({ test: { command: [process.execPath, "agent.js"] } });
  const { project, model } = await shopProject({ "retake.config.json": config, ...files });
  project.copyProgram("experiments/refund.js", "agent.js");
  return { project, model };
}

const tapes = once(async () => {
  const { project, model } = await refundProject();
  const tapeOf = async (order) =>
    (await recordTape(project, { env: { ...model.env, RETAKE_TAPE: order } })).text;
  return { "A1.retake": await tapeOf("A1"), "B2.retake": await tapeOf("B2") };
});

/** A project with two tapes and their baseline. `live` runs the suite with a new prompt. */
async function suiteProject(files) {
  const { project, model } = await refundProject({
    ...(await tapes()),
    "base.json": JSON.stringify(BASELINE),
    ...files,
  });
  const live = (PROMPT, ...args) =>
    project.retake(["test", "--live", ...args], { env: { ...model.env, PROMPT } });
  return { project, model, live };
}

test("suite mode calls the model live with tools served from the tape", async () => {
  const { project, model, live } = await suiteProject();
  const { code, stdout, stderr } = await live(
    "Be kind.",
    "--check",
    "grep -q Refunded",
    "--save-baseline",
    "new/base.json",
  );
  expect(code, stdout + stderr).toBe(0);
  expect(model.requests).toHaveLength(4);
  expect(model.requests.at(-1).messages.at(-1).parts[0].result).toContain("late");
  expect(JSON.parse(readFileSync(project.path("new/base.json")))).toEqual(BASELINE);
});

test("a suite whose pass rate falls below its baseline is blocked", async () => {
  const { live } = await suiteProject({
    "score.js": `export default ({ stdout, trace, recorded }) =>
      stdout.includes("Refunded") && trace.tools.length === recorded.tools.length ? 1 : 0.25;`,
  });
  const { code, stdout } = await live(
    "Refuse B2.",
    "--score",
    "score.js",
    "--baseline",
    "base.json",
    "--json",
  );
  expect(code).toBe(3);
  expect(JSON.parse(stdout)).toMatchObject({
    passRate: 0.5,
    averageScore: 0.625,
    gate: { blocked: true, delta: -0.5, regressed: ["B2.retake"] },
  });
});

test("a tool call that is not on the tape fails its case without running", async () => {
  const { live } = await suiteProject();
  const { code, stdout } = await live("Mistake A1.", "--baseline", "base.json", "--tolerance", "0.5");
  expect(code).toBe(0);
  expect(stdout).toMatch(/FAIL +A1.retake[\s\S]*other[\s\S]*pass +B2.retake[\s\S]*1 of 2 passed/);
  expect(stdout).not.toContain("The tool ran");
});

test.each([
  [["--live", "--score", "gone.js"], /gone.js could not be loaded/],
  [["--live", "--baseline", "gone.json"], /^retake: The baseline gone.json does not/],
  [["--score", "score.js"], /Add --live/],
])("test %j is refused before any model call", async (args, message) => {
  const { project, model } = await suiteProject();
  const result = await project.retake(["test", ...args], { env: model.env });
  expect(result).toMatchObject({ code: 2, stderr: expect.stringMatching(message) });
  expect(model.requests).toEqual([]);
});

test("runSuite scores every case of a function, even after one has thrown", async () => {
  const { project, model } = await shopProject({
    "suite.js": `
      import { runSuite, withTape } from "retake/testing";
      import { handle } from "./shop.js";
      const cases = ["A1", "B2", "C3", "D4", "E5"].map((order) => ({ order, tape: order + ".retake" }));
      for (const { order, tape } of cases) await withTape(tape, () => handle(order));
      const prompts = { A1: "Mistake A1.", B2: "Refuse B2." };
      const suite = {
        cases,
        run({ order }) {
          process.env.PROMPT = prompts[order] ?? "Be kind.";
          return handle(order);
        },
        score: ({ value, case: { order } }) => (order === "C3" ? undefined : value === "Refunded " + order),
      };
      const blocked = await runSuite(suite).catch((error) => error);
      const tolerated = await runSuite({ ...suite, baseline: 0.8, tolerance: 0.4, times: 2 });
      console.log(JSON.stringify({ message: blocked.message, results: blocked.result.results, tolerated }));`,
  });
  const { stdout, stderr } = await project.node(["suite.js"], { env: model.env });
  expect(stderr).toBe("");
  const { message, results, tolerated } = JSON.parse(stdout);
  expect(message).toContain("the pass rate is 40%, against a baseline of 100%");
  expect(results).toMatchObject([
    { passed: false, note: expect.stringContaining("tool lookup"), run: expect.any(String) },
    { passed: false, note: null },
    { passed: false, note: expect.stringContaining("The score was undefined") },
    { passed: true },
    { passed: true },
  ]);
  expect(results[0].costUsd).toBeGreaterThan(0);
  expect(tolerated).toMatchObject({ passed: 4, failed: 6, gate: { blocked: false, reason: "ok" } });
  expect(project.takeEffects()).toEqual(["A1", "B2", "C3", "D4", "E5"]);
});
