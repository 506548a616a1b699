// Searches that are stopped in the middle of a fork.
import { expect, test } from "vitest";
import { CLI } from "../../support/project.js";
import { CHECK, pricedRun } from "./support.js";

test("after Ctrl-C, the same command resumes from the saved trials", async () => {
  let onHeld;
  const held = new Promise((resolve) => {
    onHeld = resolve;
  });
  const { project, id, options } = await pricedRun((index) => {
    if (index === 2) return new Promise(onHeld);
    return index === 0 ? "BAD" : "GOOD";
  });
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

test("--max-cost ends a fork that never stops spending", async () => {
  const { project, options } = await pricedRun((index) => (index === 0 ? "BAD" : "again"));
  const result = await project.json(["blame", "last", ...CHECK, "--max-cost", "3", "--yes"], options);
  expect(result).toMatchObject({ outcome: "max_cost", trials: [] });
});
