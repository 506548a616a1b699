import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { FORMAT_VERSION } from "../../src/tape/events.ts";
import { createProject, ROOT } from "../support/project.js";

/**
 * Tapes as each released format version wrote them, beside what that version printed and showed.
 * These files are never rewritten. A new format version adds a folder.
 */
const ARCHIVE = join(ROOT, "test/fixtures/tapes");
const PROGRAMS = { recorded: "every-event.js", forked: "every-event.js", "http-clients": "http-clients.js" };
const versions = readdirSync(ARCHIVE);

test("the current format has archived tapes", () => {
  expect(versions).toContain(`v${FORMAT_VERSION}`);
});

describe.each(versions)("tapes of format %s", (version) => {
  const archived = (name) => join(ARCHIVE, version, name);
  const names = readdirSync(join(ARCHIVE, version)).filter((name) => name.endsWith(".retake"));

  test.each(names)("%s shows every field that it did", async (name) => {
    const shown = JSON.parse(readFileSync(archived(name.replace(".retake", ".json")), "utf8"));
    expect(await createProject().json(["show", archived(name)])).toMatchObject(shown);
  });

  test.each(Object.entries(PROGRAMS))("the %s run replays identically", async (name, program) => {
    const project = createProject();
    project.copyProgram(`promises/${program}`, "agent.js");
    const replayed = await project.retake([
      "replay",
      archived(`${name}.retake`),
      "--",
      process.execPath,
      "agent.js",
    ]);
    expect(replayed, replayed.stderr).toMatchObject({
      code: 0,
      stdout: readFileSync(archived(`${name}.txt`), "utf8"),
    });
  });

  test("the recorded run forks at its last step", async () => {
    const project = createProject();
    project.copyProgram("promises/every-event.js", "agent.js");
    const tape = archived("recorded.retake");
    const { steps } = await project.json(["show", tape]);
    const forked = await project.retake([
      "fork",
      tape,
      "--at",
      `${steps.length}`,
      "--",
      process.execPath,
      "agent.js",
    ]);
    expect(forked.code, forked.stderr).toBe(0);
    const reused = (await project.json(["show", "last"])).steps.map((step) => step.reused === true);
    expect(reused.slice(0, 3)).toEqual([true, true, true]);
    expect(reused.at(-1)).toBe(false);
  });
});
