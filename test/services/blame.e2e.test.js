import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { record, tapePaths } from "../runtime/helpers.js";
import { serveModel } from "../support/model.js";
import { CLI, createProject } from "../support/project.js";

const CHECK = ["--check", "grep -q GOOD"];

async function planted({ steps = 5, bad = 4, chance = 1 } = {}) {
  const project = createProject();
  project.copyProgram("experiments/planted.js", "agent.js");
  const options = { env: { STEPS: steps, BAD: bad, CHANCE: chance, SEED: 1 } };
  await record(project, options);
  const { id } = await project.json(["show", "last"]);
  const saved = () => JSON.parse(readFileSync(`${project.store}/sidecars/${id}.json`)).blame;
  return { project, options, id, saved };
}

/** Asks the model until it says something other than "again". Each call costs $1. */
async function chatty(script, model = "priced") {
  const project = createProject({
    "retake.config.json": JSON.stringify({ prices: { priced: { input: 1, output: 0 } } }),
    "agent.js": `
      const body = JSON.stringify({ model: "${model}", messages: [{ role: "user", content: "Go" }] });
      const headers = { "content-type": "application/json" };
      let text = "again";
      while (text === "again") {
        const response = await fetch(process.env.OPENAI_BASE_URL + "/chat/completions", { method: "POST", headers, body });
        text = (await response.json()).choices[0].message.content;
      }
      console.log(text);`,
  });
  const usage = { inputTokens: 1_000_000, outputTokens: 0 };
  const server = await serveModel(async (_, index) => ({ text: await script(index), usage }));
  await record(project, { env: server.env });
  return { project, server, options: { env: server.env } };
}

test("blame names the planted step, from forks of the pinned run that the check is told about", async () => {
  const { project, options, id, saved } = await planted();
  const check = 'echo "$RETAKE_RUN" >> checked.log; grep -q GOOD';
  const { code, stdout, stderr } = await project.retake(
    ["blame", "last", "--check", check, "--times", "2", "--yes"],
    options,
  );
  expect(code, stderr).toBe(0);
  expect(stdout).toContain("Step 4 is the last from which the run can still turn out well");
  expect(stdout).toMatch(/5 +0\/\d+ +0% +0%–\d+%/);
  expect(stderr).toMatch(/estimate.*\n.*really run tools, such as work.*\n.*fork 1, from step 1/);

  const { step, trials } = saved();
  expect(step).toBe(4);
  const checked = readFileSync(project.path("checked.log"), "utf8").trim().split("\n");
  expect(checked).toEqual([id, ...trials.map(({ run }) => run)]);
  const last = trials.at(-1);
  expect(await project.json(["show", last.run])).toMatchObject({
    forkedFrom: { run: id, step: last.step },
    tags: ["blame"],
  });
});

test("no step is named for a run that is good already, or that never turns out well", async () => {
  const { project, options, id } = await planted({ chance: 0 });
  const good = await project.json(["blame", id, "--check", "grep -q BAD", "--yes"], options);
  expect(good).toMatchObject({ step: null, outcome: "already_good", trials: [] });

  const check = "grep -q GOOD || { echo not good; false; }";
  const hopeless = await project.json(["blame", id, "--check", check, "--times", "1", "--yes"], options);
  expect(hopeless).toMatchObject({ step: null, outcome: "never_good", probes: [{ step: 1, passes: 0 }] });
  expect(hopeless.message).toContain("The check said: not good");
});

test("a check that changes its mind about the run itself names no step", async () => {
  const { project, options } = await planted({ steps: 1, bad: 1 });
  const check = "test -e seen || { touch seen; false; }";
  const result = await project.json(["blame", "last", "--check", check, "--times", "1", "--yes"], options);
  expect(result).toMatchObject({ step: null, outcome: "inconsistent_check" });
});

test("nothing is forked without consent, a check that runs, or a program that follows its tape", async () => {
  const { project, options, id } = await planted();
  project.write("copy.retake", readFileSync(tapePaths(project)[0]));
  const refusals = [
    [[id, ...CHECK], options, 4, "--yes"],
    [["copy.retake", ...CHECK, "--yes"], options, 4, "never chooses what is executed"],
    [[id, "--check", "no-such-check", "--yes"], options, 2, "could not be run"],
    [[id, ...CHECK, "--max-cost", "lots"], options, 2, "Give a number"],
    [[id, ...CHECK, "--yes"], { env: { ...options.env, STEPS: 2 } }, 3, "Diverged at step 3"],
  ];
  for (const [args, given, code, words] of refusals) {
    expect(await project.retake(["blame", ...args], given)).toMatchObject({
      code,
      stderr: expect.stringContaining(words),
    });
  }
  expect(tapePaths(project)).toHaveLength(1);
});

test("Ctrl-C keeps the trials so far, and the same command carries on from them", async () => {
  let onHeld;
  const held = new Promise((resolve) => {
    onHeld = resolve;
  });
  const { project, options } = await chatty((index) => {
    if (index === 2) return new Promise(onHeld);
    return index === 0 ? "BAD" : "GOOD";
  });
  const { id } = await project.json(["show", "last"]);
  const args = ["blame", id, ...CHECK, "--times", "1", "--yes"];
  const { child, done } = project.start(process.execPath, [CLI, ...args, "--json"], options);
  await held;
  child.kill("SIGINT");
  const { code, stdout } = await done;
  expect(code).toBe(130);
  const stopped = JSON.parse(stdout);
  expect(stopped).toMatchObject({ step: null, outcome: "interrupted", trials: [{ passed: true }] });

  const finished = await project.json(args, options);
  expect(finished).toMatchObject({ step: 1, trials: [stopped.trials[0], { passed: true }] });
});

test("--max-cost stops before a fork that would pass it", async () => {
  const { project, server, options } = await chatty(() => "BAD");
  const result = await project.json(["blame", "last", ...CHECK, "--max-cost", "2.5", "--yes"], options);
  expect(result).toMatchObject({ step: null, outcome: "max_cost", costUsd: 2 });
  expect(server.requests).toHaveLength(1 + 2);
});

test("--max-cost ends a fork that never stops spending", async () => {
  const { project, options } = await chatty((index) => (index === 0 ? "BAD" : "again"));
  const result = await project.json(["blame", "last", ...CHECK, "--max-cost", "3", "--yes"], options);
  expect(result).toMatchObject({ outcome: "max_cost", trials: [] });
});

test("--max-cost is refused for a model without a price", async () => {
  const { project, options } = await chatty(() => "BAD", "home-made");
  const { code, stderr } = await project.retake(
    ["blame", "last", ...CHECK, "--max-cost", "1", "--yes"],
    options,
  );
  expect(code).toBe(2);
  expect(stderr).toContain("home-made has no known price");
});
