import { expect, test } from "vitest";
import { commandOutcome } from "../../src/interop/tool-outcomes.ts";
import { createImporter, outline, shown, toLines } from "./support.js";

async function outlineOf(text) {
  const { project, importBytes } = createImporter();
  const { runs } = await importBytes(text);
  return outline(await shown(project, runs[0].header.id)).filter((step) => step !== "model");
}

const turns = (results) =>
  results.flatMap((content, index) => [
    {
      role: "assistant",
      content: null,
      tool_calls: [{ id: `c${index}`, function: { name: "t", arguments: "{}" } }],
    },
    { role: "tool", tool_call_id: `c${index}`, content },
  ]);

test.each([
  ["<returncode>2</returncode>\n<output>no</output>", "Exit code 2"],
  ["<exception>late</exception>\n<returncode>-1</returncode>", "Exit code -1"],
  ['{"returncode": 1, "output": ""}', "Exit code 1"],
  ['{"output":"","metadata":{"exit_code":127}}', "Exit code 127"],
  ["Chunk ID: a\nWall time: 1 seconds\nProcess exited with code 1\nOutput:\n", "Exit code 1"],
  ["Exit code: 0\nWall time: 1 seconds\nOutput:\nExit code: 3\n", "ok"],
  [
    "Chunk ID: a\nWall time: 1 seconds\nProcess running with session ID 4\nOutput:\nExit code: 3\n",
    undefined,
  ],
  ["It printed <returncode>1</returncode>", undefined],
])("the exit code of %j is read from its wrapper alone", (result, expected) => {
  const read = commandOutcome(result);
  expect(read?.error?.message ?? read?.outcome).toBe(expected);
});

test("a tau-bench result that starts with Error is a failed step", async () => {
  const traj = turns(["Error: no seats", "No Error: booked"]);
  expect(await outlineOf(JSON.stringify([{ task_id: 0, traj }]))).toEqual(["t error", "t"]);
});

test("a mini-swe-agent command fails by its return code", async () => {
  const messages = turns(["<returncode>1</returncode>", "<returncode>0</returncode>", "Timed out"]);
  const file = { trajectory_format: "mini-swe-agent-1", info: { exit_status: "Submitted" }, messages };
  expect(await outlineOf(JSON.stringify(file))).toEqual(["t error", "t", "t unknown"]);
});

test("a Codex call fails by its exit code, or where Codex could not make it", async () => {
  const outputs = ["Exit code: 1\n", "write_stdin failed: stdin is closed", "Exit code: 0\n", "Plan updated"];
  const items = outputs.flatMap((output, index) => [
    { type: "function_call", name: "t", arguments: "{}", call_id: `c${index}` },
    { type: "function_call_output", call_id: `c${index}`, output },
  ]);
  const timestamp = "2026-01-01T00:00:00Z";
  const lines = [
    { timestamp, type: "session_meta", payload: { id: "s", timestamp } },
    ...items.map((payload) => ({ timestamp, type: "response_item", payload })),
  ];
  expect(await outlineOf(toLines(lines))).toEqual(["t error", "t error", "t", "t unknown"]);
});

test("an OpenHands command fails by its exit code", async () => {
  const events = [1, 0, -1].flatMap((exit_code, index) => [
    { id: 2 * index, source: "agent", action: "run", args: { command: "x" } },
    {
      id: 2 * index + 1,
      source: "agent",
      observation: "run",
      cause: 2 * index,
      content: "",
      extras: { metadata: { exit_code } },
    },
  ]);
  expect(await outlineOf(JSON.stringify(events))).toEqual(["run error", "run", "run unknown"]);
});
