import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { inertJson } from "../../src/cli/terminal.ts";
import { once as recordOnce, recordTape } from "../services/support.js";
import { CLI, createProject } from "../support/project.js";

const AGENT = `
  import { tool } from "retake";
  process.on("SIGTERM", () => process.exit(0));
  const work = tool("work", async () => {
    if (!process.env.WAIT) return;
    console.log("waiting");
    await new Promise(() => setInterval(() => {}, 1000));
  });
  if (process.env.BLOCK) {
    process.getBuiltinModule("node:fs").writeSync(1, "blocked");
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
  }
  await work(process.env.ITEM ?? "a");
  await work("b");
`;

const recording = recordOnce(() => recordTape(createProject({ "agent.js": AGENT })));

async function projectWithTapeFile() {
  const project = createProject({ "agent.js": AGENT, "my tape.retake": (await recording()).text });
  const tape = project.path("my tape.retake");
  const fork = (...flags) => ["fork", tape, "--at", "2", ...flags, "--", "node", "agent.js"];
  return { project, tape, fork };
}

test("a fork of a tape outside the store suggests a command that works", async () => {
  const { project, tape, fork } = await projectWithTapeFile();
  const diverged = await project.retake(fork("--report", "report.json"), { env: { ITEM: "other" } });
  const suggested = `\`retake fork '${tape}' --at divergence -- node agent.js\``;
  expect(diverged.stderr).toContain(suggested);
  expect(JSON.parse(readFileSync(project.path("report.json"), "utf8")).divergence.hint).toContain(suggested);
});

test("a signal ends a batch of forks", async () => {
  const { project, tape, fork } = await projectWithTapeFile();
  const batch = project.start(process.execPath, [CLI, ...fork("--times", "3", "--report", "report.json")], {
    env: { WAIT: "1" },
  });
  await once(batch.child.stdout, "data");
  batch.child.kill("SIGTERM");
  const { signal, stderr } = await batch.done;
  const { runs, outcome } = JSON.parse(readFileSync(project.path("report.json"), "utf8"));
  expect({ signal, outcome, forks: runs.length }).toEqual({
    signal: "SIGTERM",
    outcome: "interrupted",
    forks: 1,
  });
  expect(stderr).toContain(`retake diff '${tape}' ${runs[0]}`);
});

test("a report that cannot be written is refused before the program starts", async () => {
  const project = createProject({ "agent.js": AGENT });
  const { code, stderr } = await project.retake(["record", "--report", ".", "--", "node", "agent.js"]);
  expect({ code, stderr }).toEqual({ code: 2, stderr: expect.stringContaining("Cannot write the report") });
  expect(existsSync(project.store)).toBe(false);
});

test("JSON output escapes terminal controls without changing its value", () => {
  const value = { text: "\x1b[2J\u009b2J\u202e" };
  expect(inertJson(value)).toMatch(/^[\n -~]+$/);
  expect(JSON.parse(inertJson(value))).toEqual(value);
});

test.each([
  ["replay", []],
  ["fork", ["--at", "2"]],
])("a %s that is stopped early is interrupted, and has not diverged", async (command, flags) => {
  const { project, tape } = await projectWithTapeFile();
  const args = [CLI, command, tape, ...flags, "--report", "report.json", "--", "node", "agent.js"];
  const { child, done } = project.start(process.execPath, args, { env: { BLOCK: "1" } });
  await once(child.stdout, "data");
  child.kill("SIGINT");
  expect(await done).toMatchObject({
    signal: "SIGINT",
    stderr: expect.stringContaining("interrupted by SIGINT"),
  });
  expect(JSON.parse(readFileSync(project.path("report.json")))).toMatchObject({
    outcome: "interrupted",
    divergence: null,
  });
});
