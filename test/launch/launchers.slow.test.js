import { expect, test } from "vitest";
import { expectIdenticalReplay, loopProject, tapePaths } from "../support/runs.js";

test.each([
  ["npm start", ["npm", "start", "--silent"]],
  ["npx tsx", ["npx", "tsx", "main.ts"]],
  ["a shell that runs another script first", ["sh", "-c", "node banner.js && node agent.js"]],
])("a program started by %s leaves one tape, and replays", async (_how, command) => {
  const { project, env } = await loopProject();
  project.write("package.json", JSON.stringify({ type: "module", scripts: { start: "node agent.js" } }));
  project.write(
    "main.ts",
    'const typed: number = 1;\nawait import("./agent.js");\nconsole.log(typed, Math.random());',
  );
  project.write("banner.js", 'console.log("Starting");');
  const recorded = await project.retake(["record", "--", ...command], { env });
  expect(recorded.code, recorded.stderr).toBe(0);
  expect(recorded.stderr).not.toContain("warning");
  expect(tapePaths(project)).toHaveLength(1);
  project.takeEffects();

  await expectIdenticalReplay(project, recorded);
  expect(project.takeEffects()).toEqual([]);
  expect((await project.retake(["replay", "last"], { env: { PROMPT: "Edited." } })).code).toBe(3);
});
