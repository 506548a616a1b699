import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { expect } from "vitest";
import { contentsOf } from "../../support/folders.js";
import { createProject } from "../../support/project.js";

export const MODES = [
  ["with the sandbox", {}],
  ["without the sandbox", { RETAKE_SANDBOX: "off" }],
];

/** Records test/programs/files/editor.js as the run "run". With `isInstalled`, it lies outside the folder's own files. */
export async function recordEditor(plan, { files = {}, env: own = {}, setUp, isInstalled = false } = {}) {
  const project = createProject(files);
  const script = isInstalled ? "node_modules/editor.mjs" : "editor.js";
  project.copyProgram("files/editor.js", script);
  if (setUp) execFileSync("sh", ["-c", setUp], { cwd: project.dir });
  const env = { PLAN: JSON.stringify(plan), ...own };
  const before = contentsOf(project.dir);
  const recorded = await project.retake(["record", "--name", "run", "--", "node", script], { env });
  expect(recorded.code, recorded.stderr).toBe(0);
  project.takeEffects();

  /** Runs a command that follows the tape, and holds that it leaves the folder alone. Gives its report too. */
  async function follow(args, more = {}) {
    const found = contentsOf(project.dir);
    const path = project.path(".retake/report.json");
    const [command, run, ...flags] = args;
    const result = await project.retake([command, run, "--report", path, ...flags], {
      env: { ...env, ...more },
    });
    expect(contentsOf(project.dir)).toEqual(found);
    return { ...result, report: JSON.parse(readFileSync(path, "utf8")) };
  }
  return { project, env, before, recorded, follow };
}
