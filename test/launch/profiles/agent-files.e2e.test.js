import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { createProject } from "../../support/project.js";
import { hasSandbox } from "../../support/sandbox.js";
import { serve } from "../../support/server.js";

/** It lives outside its working folder, sends its rules, and then replaces its token as real agents do. */
const AGENT = `
  import fs from "node:fs";
  const body = fs.readFileSync("rules.txt") + fs.readFileSync("input.txt", "utf8");
  await (await fetch(process.env.URL, { method: "POST", body })).text();
  fs.writeFileSync("../token.new", process.env.NEXT);
  fs.renameSync("../token.new", "sign-in");
  await (await fetch(process.env.URL)).text();`;

async function recorded() {
  const mine = { command: "^agent", instructionFiles: ["rules.txt"], credentialFiles: ["sign-in"] };
  const project = createProject({
    "agent.mjs": AGENT,
    "retake.config.json": JSON.stringify({ profiles: { mine } }),
    "work/rules.txt": "rules",
    "work/input.txt": "input",
    "work/sign-in": "first",
  });
  const { url } = await serve(() => ({}));
  const retake = (args, env) =>
    project.retake(args, { cwd: project.path("work"), env: { URL: url, ...env } });
  await retake(["record", "--name", "run", "--", process.execPath, "../agent.mjs"], { NEXT: "second" });
  return { project, retake, token: () => readFileSync(project.path("work/sign-in"), "utf8") };
}

test("a credentials file is not recorded, never changed by a replay, and real in a fork", async () => {
  const { project, retake, token } = await recorded();
  expect(await project.json(["files", "run"])).toEqual([]);
  expect([(await retake(["replay", "run"], { NEXT: "replayed" })).code, token()]).toEqual([0, "second"]);

  for (const sandbox of hasSandbox ? ["on", "off"] : ["off"]) {
    const { code } = await retake(["fork", "run", "--at", "1"], { NEXT: sandbox, RETAKE_SANDBOX: sandbox });
    expect([code, token()]).toEqual([0, sandbox]);
  }
  await retake(["fork", "run", "--at", "2"], { NEXT: "written before the cut" });
  expect(token()).toBe("off");
});

test("a profile's instruction files come from today, and the rest of the folder from the recording", async () => {
  const { project, retake } = await recorded();
  project.write("work/input.txt", "edited");
  project.write("work/rules.txt", "new rules, ");
  const { code, stderr } = await retake(["replay", "run"], { NEXT: "" });
  expect([code, stderr]).toEqual([3, expect.stringContaining("+ new rules, input")]);
});
