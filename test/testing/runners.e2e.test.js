import { expect, test } from "vitest";
import { createProject } from "../support/project.js";
import { expectTapesToWorkIn } from "./runners.js";

test("in node:test, only the tests that changed since their recording fail", () =>
  expectTapesToWorkIn("node:test"));

test("Node's own require gives the same modules as import", async () => {
  const project = createProject({
    "same.cjs": `import("retake/testing").then(({ withTape }) =>
      console.log(withTape === require("retake/testing").withTape, typeof require("retake").record));`,
  });
  expect((await project.node(["same.cjs"])).stdout).toBe("true function\n");
});
