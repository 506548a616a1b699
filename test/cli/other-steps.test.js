import { expect, test } from "vitest";
import { totalLines } from "../../src/cli/print/run-summary.ts";
import { Screen } from "../../src/cli/print/screen.ts";
import { timelineLines } from "../../src/cli/print/timeline.ts";

const OUTLINE = {
  summary: { totals: { modelCalls: 0, toolCalls: 0, inputTokens: null, costUsd: null } },
  rows: [{ n: 1, depth: 0, kind: "readlink", label: "readlink", input: "/a", output: "", status: "ok" }],
  notes: [],
};

test("a step that is named after its kind shows the word once", () => {
  expect([...timelineLines(new Screen(), OUTLINE)].join("\n")).toMatch(/^1 {2}readlink \/a/);
});

test("the total counts steps that are neither model nor tool calls", () => {
  expect([...totalLines(new Screen(), OUTLINE)].join("\n")).toContain("0 tool calls · 1 other step");
});
