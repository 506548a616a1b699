import { expect, test } from "vitest";
import { Store } from "../../src/storage/store.ts";
import { writeRun } from "../analysis/tapes.js";
import { createProject } from "../support/project.js";

test("a lower bound reads the same in show, list, stats and a CSV export", async () => {
  const project = createProject();
  const request = { model: "gpt-4o", input: "Draw" };
  const response = {
    output: [{ type: "code_interpreter_call" }],
    usage: { input_tokens: 1000, output_tokens: 100 },
  };
  const id = writeRun(new Store({ dir: project.store }), (run) => {
    run.http("POST", "https://api.openai.com/v1/responses", request, response);
    run.http("POST", "https://api.openai.com/v1/images/generations", { prompt: "A cat" }, {});
  });
  const output = async (...args) => (await project.retake(args)).stdout;

  expect(await output("show", id)).toMatch(/≥\$0\.0035[\s\S]*≥1,000 tokens in, ≥100 out · ≥\$0\.0035/);
  expect(await output("list")).toMatch(/≥1,100 +≥\$0\.0035/);
  expect(await output("stats")).toMatch(/total +2 +≥1,000 +≥100 .*≥\$0\.0035/);
  expect(await output("export", id, "--format", "csv")).toMatch(/,0\.0035,.*,true,,\r\n/s);
});
