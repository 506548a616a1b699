import { existsSync } from "node:fs";
import { expect, test } from "vitest";
import { createProject } from "../support/project.js";

const PROGRAMS = {
  "library.js": `import { record, step } from "retake"; for (const n of [1, 2]) await record({}, () => step("one", () => n)); console.log("served");`,
  "plain.js": `import { step } from "retake"; console.log(step("one", () => "served"));`,
};

test.each([
  ["an unknown setting", '{ "ignorefields": [] }', true],
  ["a bad pattern", '{ "redact": { "id": "(" } }', false],
])("with %s, every way to record warns once and lets the program run", async (_fault, config, isRecorded) => {
  const project = createProject({ ...PROGRAMS, "retake.config.json": config });
  const runs = await Promise.all([
    project.node(["library.js"]),
    project.node(["--import", "retake/register", "plain.js"]),
    project.retake(["record", "--", process.execPath, "plain.js"]),
  ]);
  for (const { code, stdout, stderr } of runs) {
    expect({ code, stdout }, stderr).toEqual({ code: 0, stdout: "served\n" });
    expect(stderr.match(/It is ignored|carries on unrecorded/g), stderr).toHaveLength(1);
  }
  expect(existsSync(project.path(".retake/runs"))).toBe(isRecorded);
});
