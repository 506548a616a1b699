import { statSync } from "node:fs";
import { expect, test } from "vitest";
import { CLI, createProject } from "../support/project.js";

const TURNS = 1500;
const HEAP_MB = 48;

test("a run larger than the heap is imported, exported and imported again", async () => {
  const project = createProject();
  async function retake(args, store) {
    const env = { RETAKE_DIR: project.path(store) };
    const { code, stdout, stderr } = await project.node([`--max-old-space-size=${HEAP_MB}`, CLI, ...args], {
      env,
    });
    expect(code, stderr).toBe(0);
    return stdout;
  }

  project.copyProgram("formats/write-long-log.js", "write.js");
  await project.node(["write.js", "log.jsonl", String(TURNS)]);
  await retake(["import", "log.jsonl"], "first");
  for (const file of ["run.retake", "run.atif.json"]) {
    await retake(["export", "last", "-o", file], "first");
    const [{ totals }] = JSON.parse(await retake(["import", file, "--json"], "second"));
    expect(totals, file).toMatchObject({ modelCalls: TURNS, toolCalls: TURNS });
  }
  expect(statSync(project.path("run.retake")).size).toBeGreaterThan(HEAP_MB * 2 ** 20);
});
