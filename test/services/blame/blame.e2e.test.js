import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { MODES, recordEditor } from "../../launch/files/editor.js";
import { contentsOf } from "../../support/folders.js";
import { createProject } from "../../support/project.js";
import { tapePaths } from "../../support/runs.js";
import { once, recordTape } from "../support.js";
import { CHECK, pricedRun } from "./support.js";

const COMMAND = ["--", process.execPath, "agent.js"];

function plantedProject({ steps, bad, chance }) {
  const project = createProject();
  project.copyProgram("experiments/planted.js", "agent.js");
  return { project, options: { env: { STEPS: steps, BAD: bad, CHANCE: chance, SEED: 1 } } };
}

async function planted(settings) {
  const { project, options } = plantedProject(settings);
  return { project, options, ...(await recordTape(project, options)) };
}

const HOPELESS = { steps: 3, bad: 2, chance: 0 };
const hopelessTape = once(() => planted(HOPELESS));

/** A store with a run that never turns out well. It was recorded elsewhere, so `blame` needs `COMMAND`. */
async function hopeless() {
  const { id, text } = await hopelessTape();
  const { project, options } = plantedProject(HOPELESS);
  project.write(`.retake/runs/${id}.retake`, text);
  const blame = (args, env) => project.retake(["blame", id, ...args], { env: { ...options.env, ...env } });
  return { project, blame };
}

test("blame names the planted step, from forks of the run that `last` meant at the start", async () => {
  const { project, options, id } = await planted({ steps: 3, bad: 2, chance: 1 });
  const check = 'echo "$RETAKE_RUN" >> checked.log; grep -q GOOD';
  const { code, stdout, stderr } = await project.retake(
    ["blame", "last", "--check", check, "--times", "2", "--yes"],
    options,
  );
  expect(code, stderr).toBe(0);
  expect(stdout).toContain("Step 2 is the last from which the run can still turn out well");
  expect(stdout).toMatch(/3 +0\/\d+ +0% +0%–\d+%/);
  expect(stderr).toMatch(/estimate.*\n.*really run tools, such as work.*\n.*fork 1, from step 1/);

  const { step, trials } = JSON.parse(readFileSync(`${project.store}/sidecars/${id}.json`)).blame;
  expect(step).toBe(2);
  const checked = readFileSync(project.path("checked.log"), "utf8").trim().split("\n");
  expect(checked).toEqual([id, ...trials.map(({ run }) => run)]);
  const last = trials.at(-1);
  expect(await project.json(["show", last.run])).toMatchObject({
    forkedFrom: { run: id, step: last.step },
    tags: ["blame"],
  });
});

test.each(MODES)(
  "the check runs on each run's final files, and changes none of the user's, %s",
  async (_, mode) => {
    const { project, env } = await recordEditor([["write", "notes.txt", "red"]]);
    const log = createProject().path("checked.log");
    // Exit code 127 ends the search after one fork.
    const check = `test -e node_modules/retake && cat notes.txt >> ${log}; echo mine > notes.txt; grep -q green ${log} && exit 127; false`;
    project.write("check.sh", check);
    const before = contentsOf(project.dir);
    const args = ["blame", "run", "--check", "sh check.sh", "--yes"];
    await project.retake(args, { env: { ...env, ...mode, TEXT: "green" } });
    expect(readFileSync(log, "utf8")).toBe("redgreen");
    expect(contentsOf(project.dir)).toEqual(before);
  },
);

test("no step is named for a run that already passes the check", async () => {
  const { blame } = await hopeless();
  const { code, stdout } = await blame(["--check", "grep -q BAD", "--yes", "--json", ...COMMAND]);
  expect(code).toBe(0);
  expect(JSON.parse(stdout)).toMatchObject({ step: null, outcome: "already_good", trials: [] });
});

test("no step is named for a run that never turns out well", async () => {
  const { blame } = await hopeless();
  const check = "grep -q GOOD || { echo not good; false; }";
  const { code, stdout } = await blame(["--check", check, "--times", "1", "--yes", "--json", ...COMMAND]);
  expect(code).toBe(0);
  expect(JSON.parse(stdout)).toMatchObject({
    step: null,
    outcome: "never_good",
    probes: [{ step: 1, passes: 0 }],
    message: expect.stringContaining("The check said: not good"),
  });
});

test("no step is named if the check both fails and passes the original run", async () => {
  const { project, options } = await planted({ steps: 1, bad: 1, chance: 1 });
  const check = "test -e seen || { touch seen; false; }";
  const result = await project.json(["blame", "last", "--check", check, "--times", "1", "--yes"], options);
  expect(result).toMatchObject({ step: null, outcome: "inconsistent_check" });
});

test.each([
  ["without consent", [...CHECK, ...COMMAND], {}, 4, "--yes"],
  ["with only the command in the tape", [...CHECK, "--yes"], {}, 4, "agent.js"],
  [
    "with a check that cannot be run",
    ["--check", "no-such-check", "--yes", ...COMMAND],
    {},
    2,
    "could not be run",
  ],
  ["with a limit that is not a number", [...CHECK, "--max-cost", "lots"], {}, 2, "Give a number"],
  [
    "if the program does not follow its tape",
    [...CHECK, "--yes", ...COMMAND],
    { STEPS: 2 },
    3,
    "Diverged at step 3",
  ],
])("nothing is forked %s", async (_, args, env, code, words) => {
  const { project, blame } = await hopeless();
  expect(await blame(args, env)).toMatchObject({ code, stderr: expect.stringContaining(words) });
  expect(tapePaths(project)).toHaveLength(1);
});

test("--max-cost stops before a fork that would pass it", async () => {
  const { project, server, options } = await pricedRun(() => "BAD");
  const result = await project.json(["blame", "last", ...CHECK, "--max-cost", "2.5", "--yes"], options);
  expect(result).toMatchObject({ step: null, outcome: "max_cost", costUsd: 2 });
  expect(server.requests).toHaveLength(1 + 2);
});

test("--max-cost is refused for a model without a price", async () => {
  const { project, options } = await pricedRun(() => "BAD", "home-made");
  const { code, stderr } = await project.retake(
    ["blame", "last", ...CHECK, "--max-cost", "1", "--yes"],
    options,
  );
  expect(code).toBe(2);
  expect(stderr).toContain("home-made has no known price");
});
