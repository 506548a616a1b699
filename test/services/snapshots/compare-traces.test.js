import { expect, test } from "vitest";
import { compareTraces } from "../../../src/services/snapshots/compare-traces.ts";

const call = (name, args = {}, rest = { result_hash: "sha256:0" }) => ({ name, args, ...rest });
const failed = (name) => call(name, {}, { error: { name: "Error", message: name } });
const trace = (fields) => ({
  version: 1,
  model: "m",
  output: "out",
  error: null,
  tools: [call("a", { x: 1, y: 2 }), call("b")],
  ...fields,
});

test.each([
  ["PASSED", [], { tools: [call("a", { y: 2, x: 1 }), call("b")] }],
  ["REGRESSION", ["error"], { error: { name: "Error", message: "" }, tools: [] }],
  ["REGRESSION", ["tools[1].error"], { tools: [call("c"), failed("b")] }],
  ["TOOLS_CHANGED", ["tools[].name"], { tools: [call("a"), call("b"), call("b")] }],
  ["TOOLS_REORDERED", ["tools[].order"], { tools: [call("b"), call("a", { other: 1 })] }],
  ["TOOLS_CHANGED", ["tools[0].args"], { tools: [call("a"), call("b")], output: "new" }],
  ["OUTPUT_DRIFT", ["output", "model"], { output: "new", model: "n" }],
  [
    "OUTPUT_DRIFT",
    ["tools[1].result_hash"],
    { tools: [call("a", { x: 1, y: 2 }), call("b", {}, { result_hash: "sha256:1" })] },
  ],
])("%s, at %j", (status, paths, fields) => {
  const compared = compareTraces(trace(), trace(fields));
  expect([compared.status, compared.changes.map(({ path }) => path)]).toEqual([status, paths]);
});

test("errors that the baseline had too are no regression, whatever they say", () => {
  const erring = (message) =>
    trace({
      error: { name: "Error", message },
      tools: [call("a", {}, { error: { name: "Error", message } })],
    });
  expect(compareTraces(erring("then"), erring("now")).status).toBe("PASSED");
});
