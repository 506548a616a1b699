import { expect, test } from "vitest";
import { createProject } from "../support/project.js";

test("the demo moves money only in its recording and in the fork that fixes the bug", async () => {
  const project = createProject();
  const { code, stdout, stderr } = await project.retake(["demo"]);
  expect(code, stderr).toBe(0);
  expect(stdout).toContain("scripted");
  expect(stdout.match(/^Agent: .*\$[\d.]+/gm).map((line) => line.split("$")[1])).toEqual([
    "4999",
    "4999",
    "49.99",
  ]);
  expect(stderr.match(/\[payments\] \S+/g)).toEqual(["[payments] $4999", "[payments] $49.99"]);
  expect(stdout).toContain("The first difference is at step 2.");
  expect(stdout).toMatch(/in the browser: node .*cli\.js'? ui demo --open/);
});
