import { expect, test } from "vitest";
import { createProject } from "../../support/project.js";
import { recordTape } from "../support.js";

const AGENT = `
  import { tool } from "retake";
  if (process.env.HANG) {
    process.on("SIGTERM", () => {});
    setInterval(() => {}, 1000);
  }
  tool("echo", (text) => text)("one");`;

test("--timeout ends a program that ignores SIGTERM, even inside a shell", async () => {
  const project = createProject({ "agent.js": AGENT });
  project.write("a.retake", (await recordTape(project)).text);
  const inShell = ["sh", "-c", `"${process.execPath}" agent.js; true`];
  const result = await project.retake(["test", "a.retake", "--timeout", "1", "--", ...inShell], {
    env: { HANG: "1" },
  });
  expect(result).toMatchObject({ code: 3, stdout: expect.stringContaining("had not ended after 1 s") });
});
