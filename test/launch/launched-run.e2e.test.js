import { expect, test } from "vitest";
import { expectQuietReplay, expectServedFork, kindsOf, recordLaunched } from "./launched.js";

/** It checks a version with an effect, and starts the agent again for as long as that exits with 42. */
const RESTARTING = `
execSync("echo effect: pull >> pulled; test -s pulled");
let args = ["restart"];
while ((process.exitCode = await exitOf(fork("agent.js", args))) === 42) args = [];`;

test("a launcher and the child that it restarts are one run, whose fork serves all before its cut", async () => {
  const launched = await recordLaunched(RESTARTING);
  const { project, recorded } = launched;
  expect(recorded.stderr).not.toContain("not captured");
  expect(await project.json(["list"])).toMatchObject([{ name: "run", status: "completed" }]);
  expect(await kindsOf(project, "run")).toEqual(["model", "tool", "model"]);
  await expectQuietReplay(launched);

  const forked = await expectServedFork(launched);
  expect(await kindsOf(project, "fork")).toEqual(["model", "tool", "model"]);
  await expectQuietReplay({ ...launched, recorded: forked }, ["fork"]);
});
