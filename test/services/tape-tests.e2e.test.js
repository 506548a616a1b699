import { existsSync, readFileSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { findTapes } from "../../src/services/suites/find-tapes.ts";
import { junitXml } from "../../src/services/suites/junit.ts";
import { checkScorer } from "../../src/services/suites/program-suite.ts";
import { runCases, suiteRules } from "../../src/services/suites/suite.ts";
import { record, takeLines } from "../runtime/helpers.js";
import { createProject } from "../support/project.js";
import { shopProject } from "./support.js";

const ECHO = `
  import { tool } from "retake";
  console.error("on <stderr>");
  if (process.env.HANG) {
    process.on("SIGTERM", () => {});
    setInterval(() => {}, 1000);
  }
  console.log(tool("echo", (text) => text)(process.argv[2] ?? process.env.TEXT));`;

async function exportedTape(project, env) {
  await record(project, { env });
  return (await project.retake(["export", "last", "--format", "tape"])).stdout;
}

let echoTapes;

async function echoProject() {
  const project = createProject({ "agent.js": ECHO });
  echoTapes ??= {
    "tapes/a.retake": await exportedTape(project, { TEXT: "one" }),
    "tapes/more/b.retake": await exportedTape(project, { TEXT: "</failure>&\x1b[2J" }),
  };
  for (const [path, text] of Object.entries(echoTapes)) project.write(path, text);
  return project;
}

const outcomes = ({ stdout }) => JSON.parse(stdout).results.map(({ tape, outcome }) => `${tape} ${outcome}`);

test("test carries on past differing and damaged tapes, and keeps recorded text as text", async () => {
  const project = await echoProject();
  project.write("tapes/0-damaged.retake", "not a tape\n");
  const args = ["test", "tapes", "--junit", "out/junit.xml", "--", process.execPath, "agent.js", "one"];
  const { code, stdout } = await project.retake(args);
  expect(code).toBe(3);
  expect(stdout).toMatch(/ERROR tapes\/0-damaged[\s\S]*pass +tapes\/a[\s\S]*FAIL +tapes\/more\/b/);
  expect(stdout).toContain("3 tapes: 1 identical, 1 diverged, 1 could not be run");
  expect(stdout).not.toContain("\x1b");

  const xml = readFileSync(project.path("out/junit.xml"), "utf8");
  expect(xml).toContain('tests="3" failures="1" errors="1"');
  expect(xml.match(/<\/failure>/g)).toHaveLength(1);
  expect(xml).toContain("&lt;/failure&gt;&amp;");
  expect(xml).toContain("<system-err>on &lt;stderr&gt;");
  expect((await project.retake(["test", "tapes/0-*", "--", "node"])).code).toBe(2);
});

test("commands come from the command line or the configuration, and never from a tape", async () => {
  const project = await echoProject();
  expect(await project.retake(["test"])).toMatchObject({ code: 4, stdout: "" });

  const command = [process.execPath, "agent.js"];
  const config = { tapes: ["tapes"], command, commands: { "tapes/a.*": [...command, "one"] } };
  project.write("retake.config.json", JSON.stringify({ test: config }));
  const options = { cwd: project.path("tapes"), env: { TEXT: "</failure>&\x1b[2J" } };
  const configured = await project.retake(["test", "--json"], options);
  expect([configured.code, ...outcomes(configured)]).toEqual([
    0,
    "a.retake identical",
    "more/b.retake identical",
  ]);

  const given = await project.retake([
    "test",
    "**/a.retake",
    "tapes/a.retake",
    "--json",
    "--",
    ...command,
    "two",
  ]);
  expect([given.code, ...outcomes(given)]).toEqual([3, "tapes/a.retake diverged"]);

  const inShell = ["sh", "-c", `"${process.execPath}" agent.js one; true`];
  const hung = await project.retake(["test", "tapes/a.retake", "--timeout", "1", "--", ...inShell], {
    env: { HANG: "1" },
  });
  expect(hung).toMatchObject({ code: 3, stdout: expect.stringContaining("had not ended after 1 s") });
});

test("a path that holds no tapes is an error", async () => {
  const project = createProject({ "empty/notes.txt": "" });
  const result = await project.retake(["test", "--", "node"]);
  expect(result).toMatchObject({ code: 2, stderr: expect.stringContaining("No tapes were found") });
  for (const path of ["missing", "empty", "*.retake"]) {
    expect(() => findTapes([path], project.dir)).toThrow("No tapes were found");
  }
});

test("JUnit XML holds no character that XML forbids", () => {
  const text = 'a"\n\0\ud800\uffff😀]]>';
  const problem = { kind: "failure", type: "diverged", message: text, detail: text };
  const xml = junitXml("retake", [{ name: "x", durationMs: 1500, problem }]);
  expect(xml).toContain('message="a&quot;&#10;\\u0000\\ud800\\uffff😀]]&gt;"');
  expect(xml).toContain('time="1.500"');
});

test("a suite saves no baseline in which nothing passed, and stops at a check that cannot be run", async () => {
  const failing = { name: "a", run: vi.fn(async () => false) };
  const { gate } = await runCases([failing], suiteRules({ saveBaseline: "base.json" }));
  expect(gate).toMatchObject({ blocked: true, reason: expect.stringContaining("no case passed") });

  const score = checkScorer("no-such-check", { dir: "" });
  const unchecked = { name: "b", run: () => score({ run: "", stdout: "", tape: "" }) };
  await expect(runCases([unchecked, failing], suiteRules({}))).rejects.toThrow("could not be run");
  expect(failing.run).toHaveBeenCalledOnce();
  expect(() => suiteRules({ tolerance: 5 })).toThrow("from 0 to 1");
});

test("suite mode calls the model live, serves tools, and gates on the pass rate", async () => {
  const { project, model } = await shopProject({
    "agent.js": `
      import { basename } from "node:path";
      import { handle } from "./shop.js";
      console.log(await handle(basename(process.env.RETAKE_TAPE, ".retake")));`,
    "score.js": `export default ({ stdout, trace, recorded }) =>
      stdout.includes("Refunded") && trace.tools.length === recorded.tools.length ? 1 : 0.25;`,
    "retake.config.json": JSON.stringify({ test: { command: [process.execPath, "agent.js"] } }),
  });
  for (const order of ["A1", "B2"]) {
    project.write(`${order}.retake`, await exportedTape(project, { ...model.env, RETAKE_TAPE: order }));
  }
  takeLines(project, "tool-runs.log");
  const live = (PROMPT, ...args) =>
    project.retake(["test", "--live", ...args], { env: { ...model.env, PROMPT } });

  const first = await live("Be kind.", "--check", "grep -q Refunded", "--save-baseline", "base.json");
  expect(first.code, first.stdout + first.stderr).toBe(0);
  expect(model.requests).toHaveLength(4 + 4);
  expect(model.requests.at(-1).messages.at(-1).parts[0].result).toContain("late");

  const worse = await live("Refuse B2.", "--score", "score.js", "--baseline", "base.json", "--json");
  expect(worse.code).toBe(3);
  expect(JSON.parse(worse.stdout)).toMatchObject({
    passRate: 0.5,
    averageScore: 0.625,
    gate: { blocked: true, delta: -0.5, regressed: ["B2.retake"] },
  });

  const missed = await live("Mistake A1.", "--baseline", "base.json", "--tolerance", "0.5");
  expect(missed.code).toBe(0);
  expect(missed.stdout).toMatch(/FAIL +A1.retake[\s\S]*other[\s\S]*pass +B2.retake[\s\S]*1 of 2 passed/);
  expect(existsSync(project.path("tool-runs.log"))).toBe(false);

  model.requests.length = 0;
  expect((await live("", "--score", "agent.mjs")).code).toBe(2);
  expect((await live("", "--baseline", "gone.json")).stderr).toMatch(
    /^retake: The baseline gone.json does not/,
  );
  expect((await project.retake(["test", "--score", "score.js"])).stderr).toContain("Add --live");
  expect(model.requests).toEqual([]);
});

test("runSuite does the same for functions, and a case that throws does not end the suite", async () => {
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
  expect(takeLines(project, "tool-runs.log")).toEqual(["A1", "B2", "C3", "D4", "E5"]);
});
