import { expect, test } from "vitest";
import { createProject } from "../support/project.js";
import { storedText } from "../support/runs.js";
import { serve } from "../support/server.js";

const TOKEN = "q8Zr2mVx7LpT0aKw3Nc";

test.each([
  ["library", [], (body) => `await record({}, async () => { ${body} });`],
  ["preload", ["--import", "retake/register"], (body) => body],
])("a killed %s run has lost a credential that it proved late", async (_kind, flags, wrap) => {
  const server = await serve(() => ({}));
  const project = createProject({
    "agent.js": `import { record, step } from "retake"; ${wrap(`
      const token = await step("vault", async () => process.env.VAULT);
      await fetch("${server.url}/", { headers: { authorization: "Bearer " + token } });
      process.kill(process.pid, "SIGKILL");`)}`,
  });
  await project.node([...flags, "agent.js"], { env: { VAULT: TOKEN } });
  expect(server.requests).toHaveLength(1);
  expect(storedText(project)).toContain('"result":"<redacted:');
  expect(storedText(project)).not.toContain(TOKEN);
  expect((await project.retake(["show", "last"])).stdout).toContain("vault");
});
