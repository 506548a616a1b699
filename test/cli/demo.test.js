import { expect, test } from "vitest";
import { createProject } from "../support/project.js";

test("the demo records a bug, replays it without moving money, and forks it away", async () => {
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

  const diff = await project.retake(["diff", "demo", "demo-fixed", "--json"]);
  expect(JSON.parse(diff.stdout)).toMatchObject({ identical: false, firstDifference: 2 });
});
