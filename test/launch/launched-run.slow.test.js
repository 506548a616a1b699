import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { expectQuietReplay, expectServedFork, kindsOf, recordLaunched } from "./launched.js";

const AGENT_STEPS = ["model", "tool", "model"];
const SYNC = 'process.exitCode = spawnSync(node, ["agent.js"], inherit).status ?? 1;';
const SPAWNING = 'process.exitCode = await exitOf(spawn(node, ["agent.js"], inherit));';

test("a run is its child's through two synchronous launchers, also once it is exported", async () => {
  const files = { "middle.js": SYNC };
  const launched = await recordLaunched('execFileSync(node, ["middle.js"], inherit);', { files });
  const { project, env } = launched;
  expect(await kindsOf(project, "run")).toEqual(AGENT_STEPS);
  await project.retake(["export", "run", "-o", "run.retake"]);
  const fromFile = ["run.retake", "--", process.execPath, "launcher.js"];
  await expectQuietReplay(launched, fromFile);
  await expectServedFork(launched, fromFile);
  expect((await project.retake(["replay", "run"], { env: { ...env, TASK: "Other" } })).code).toBe(3);
});

test.each(["child", "group"])(
  "resume goes on in the child of a launcher, after a kill of the %s",
  async (DIE) => {
    const options = { env: { DIE }, detached: true };
    const { project, model, env } = await recordLaunched(
      `execSync("echo once >> pulled");${SPAWNING}`,
      options,
    );
    const refused = await project.retake(["resume", "run"], { env });
    expect(refused).toMatchObject({ code: 4, stderr: expect.stringContaining("Step 2") });

    const resumed = await project.retake(["resume", "run", "--name", "resumed", "--rerun"], { env });
    expect(resumed.code, resumed.stderr).toBe(0);
    expect([model.requests.length, project.takeEffects()]).toEqual([1, ["work"]]);
    expect(readFileSync(project.path("pulled"), "utf8")).toBe("once\n");
    expect(await kindsOf(project, "resumed")).toEqual(AGENT_STEPS);
  },
);

test("a program that calls a model itself stays the run, and a fork of its linked child is served", async () => {
  const launched = await recordLaunched(`${SPAWNING}await import("./agent.js");`);
  const { project, model, env } = launched;
  const { steps, linkedRuns } = await project.json(["show", "run"]);
  expect(steps.map(({ kind }) => kind)).toEqual(["process", ...AGENT_STEPS]);

  const forked = await project.retake(["fork", linkedRuns[0], "--at", "3"], { env });
  expect(forked.code, forked.stderr).toBe(0);
  // The child's last call is live, and so is all that its parent does afterwards.
  expect([model.requests.length, project.takeEffects()]).toEqual([3, ["work"]]);
});

test("a fork stops where its launcher does something new before the cut", async () => {
  const launcher = `if (process.env.NEW) execSync("echo effect: new >&2", inherit); fork("agent.js");`;
  const { project, model, env } = await recordLaunched(launcher);
  const forked = await project.retake(["fork", "run", "--at", "3"], { env: { ...env, NEW: "1" } });
  expect(forked.code, forked.stderr).toBe(3);
  expect([...model.requests, ...project.takeEffects()]).toEqual([]);
  expect(await project.json(["list"])).toHaveLength(1);
});
