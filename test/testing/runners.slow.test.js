import { expect, test } from "vitest";
import { createProject } from "../support/project.js";
import { expectTapesToWorkIn } from "./runners.js";

test.each(["Vitest", "Jest"])("in %s, only the tests that changed since their recording fail", (name) =>
  expectTapesToWorkIn(name),
);

test("listRuns works in Jest, which cannot load ES modules", async () => {
  const project = createProject({
    "package.json": JSON.stringify({ jest: { transform: {}, cacheDirectory: "cache" } }),
    "list.test.js": `
      const { listRuns, record, tool } = require("retake");
      test("lists", async () => {
        const { runId } = await record({}, tool("work", () => 1));
        expect(await listRuns()).toMatchObject([{ id: runId, status: "completed" }]);
      });`,
  });
  const args = ["node_modules/jest/bin/jest.js", "--runInBand", "--no-watchman", "--testTimeout=100000"];
  const { code, stderr } = await project.node(args);
  expect(code, stderr).toBe(0);
});
