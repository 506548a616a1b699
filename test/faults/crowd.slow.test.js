import { expect, test, vi } from "vitest";
import { serveModel } from "../support/model.js";
import { createProject } from "../support/project.js";

const NAMES = Array.from({ length: 16 }, (_, index) => `agent${String.fromCharCode(97 + index)}x`);
const TURNS = 12;

test("16 recorders share one store with readers, and nothing is lost or mixed", {
  timeout: 300_000,
}, async () => {
  const project = createProject();
  project.copyProgram("faults/chatty.js", "chatty.js");
  let release;
  const released = new Promise((resolve) => {
    release = resolve;
  });
  let held = 0;
  const model = await serveModel(async ({ turn }) => {
    if (turn === 1) held++;
    if (turn >= 1) await released;
    return `Answer ${turn + 1}`;
  });

  async function read(...args) {
    const { code, stdout, stderr } = await project.retake([...args, "--json"]);
    expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
    return JSON.parse(stdout);
  }
  const readAll = () => Promise.all([read("list"), read("show", NAMES[0]), read("search", NAMES[1])]);

  const recordings = Promise.all(
    NAMES.map((name) =>
      project.retake(["record", "--name", name, "--", process.execPath, "chatty.js", name, TURNS], {
        env: model.env,
      }),
    ),
  );
  // Readers build the index while the recorders are still creating the store.
  await Promise.all([read("list"), read("list")]);
  await vi.waitUntil(() => held === NAMES.length, { timeout: 240_000 });
  const [running, shown] = await readAll();
  expect(running.map(({ status }) => status)).toEqual(NAMES.map(() => "running"));
  expect(shown.steps.map(({ status }) => status)).toEqual(["ok", "open"]);

  release();
  for (let pass = 0; pass < 3; pass++) {
    const [listed, { steps }] = await readAll();
    expect(listed).toHaveLength(NAMES.length);
    expect(steps.slice(0, -1).map(({ text }) => text)).toEqual(
      steps.slice(1).map(({ n }) => `Answer ${n - 1}`),
    );
  }
  for (const { code, stderr } of await recordings) {
    expect(stderr).toMatch(/^retake: recorded \w+\. [^\n]*\n$/);
    expect(code).toBe(0);
  }

  const [finished, , found] = await readAll();
  expect(finished.map(({ name }) => name).sort()).toEqual(NAMES);
  for (const run of finished)
    expect(run).toMatchObject({ status: "completed", totals: { modelCalls: TURNS } });
  expect(JSON.stringify(found)).toContain(`turn ${TURNS}`);
  expect(new Set(JSON.stringify(found).match(/agent\wx/g))).toEqual(new Set([NAMES[1]]));
});
