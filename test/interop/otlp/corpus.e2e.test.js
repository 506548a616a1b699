import { readFileSync } from "node:fs";
import { basename } from "node:path";
import { describe, expect, test } from "vitest";
import { hasShared, sharedFiles } from "../../support/shared.js";
import { outline, runsIn } from "./support.js";

/** Traces, model calls, tool calls and input tokens, counted from the innermost span of each call. */
const EXPECTED = {
  "langgraph-python-2025-08-22": [1, 2, 1, 60 + 108],
  "microsoft-agent-2025-12-17": [1, 2, 1, 77 + 216],
  "vercel-aisdk-2025-11-17": [1, 1, 1, 62],
  rag_earnings_agent: [1, 1, 0, 629],
  smol_deep_research_agent: [1, 6, 0, 941 + 2711 + 1453 + 2912 + 3841 + 6094],
  "spec-example-trace": [1, 0, 0, 0],
  "tempo-export-with-batches": [1, 2, 1, 2256 + 2392],
  "agentcore-langchain": [2, 2, 0, 329 + 338],
  "agentcore-strands-openai": [2, 3, 1, 2325 + 5064],
  "any-agent-langchain": [1, 4, 2, 245 + 331 + 366 + 320],
  "any-agent-openai": [1, 3, 2, 269 + 359 + 392],
  "google-adk": [1, 2, 1, 157 + 222],
  "kagent-helm": [1, 2, 1, 1820 + 1956],
  "kagent-helm-3": [1, 2, 1, 1909 + 2138],
  "openai-agents-openllmetry": [1, 8, 5, 225 + 275 + 405 + 141 + 174 + 187 + 217 + 246],
  "pydantic-ai": [1, 2, 1, 1251],
  "vercel-ai-sdk-v6": [10, 5, 0, 14 + 50 + 63 + 15 + 10],
};

const files = sharedFiles("corpus/otlp");

describe.skipIf(!hasShared)("published traces", () => {
  test.each(files.map((path) => [basename(path), path]))("%s", async (name, path) => {
    const runs = await runsIn(readFileSync(path));
    const steps = runs.flatMap((run) => run.steps);
    const models = steps.filter(({ kind }) => kind === "model");
    expect([
      runs.length,
      models.length,
      steps.filter(({ kind }) => kind === "tool").length,
      models.reduce((sum, { reply }) => sum + reply.usage.inputTokens, 0),
    ]).toEqual(EXPECTED[name.replace(/\.\w+$/, "")]);
    if (name.endsWith(".pb")) expect(runs).toEqual(await runsIn(readFileSync(path.replace(/pb$/, "json"))));
  });

  test("agents that tools ran are inside those tools", async () => {
    const [run] = await runsIn(readFileSync(files.find((path) => path.endsWith("openllmetry.json"))));
    expect(outline(run).slice(0, 6)).toEqual([
      "225",
      "ask_research_specialist",
      "141 in 2",
      "lookup_stock_price in 2",
      "174 in 2",
      "275",
    ]);
  });
});
