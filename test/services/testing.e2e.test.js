import { existsSync, readFileSync } from "node:fs";
import { setImmediate as nextTurn } from "node:timers/promises";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { tool } from "../../src/index.ts";
import { compareTraces } from "../../src/services/snapshots/compare-traces.ts";
import { assertToolSnapshot, matchers, traceTools, withTape } from "../../src/testing.ts";
import { scratchFolder } from "../support/scratch.js";
import { serve } from "../support/server.js";

beforeEach(() => {
  vi.stubEnv("CI", "");
  vi.stubEnv("RETAKE_UPDATE", "");
});
afterEach(() => vi.unstubAllEnvs());

function counted() {
  let count = 0;
  return tool("count", () => ++count);
}

test("a tape is recorded again only when asked, and never in CI", async () => {
  const path = scratchFolder()("tapes/count.retake");
  const count = counted();
  vi.stubEnv("CI", "true");
  await expect(withTape(path, count)).rejects.toThrow("nothing is recorded while CI is set");
  vi.stubEnv("CI", "");
  expect([await withTape(path, count), await withTape(path, count)]).toEqual([1, 1]);
  vi.stubEnv("RETAKE_UPDATE", "1");
  expect(await withTape(path, count)).toBe(2);
  vi.stubEnv("CI", "1");
  expect(await withTape(path, count, { update: true })).toBe(2);
});

test("work that throws leaves the tape as it was", async () => {
  const path = scratchFolder()("count.retake");
  const failing = () => Promise.reject(new Error("No key"));
  await expect(withTape(path, failing)).rejects.toThrow("No key");
  expect(existsSync(path)).toBe(false);
  await expect(withTape(path, Promise.resolve())).rejects.toThrow("takes a name and a function");
  await withTape(path, counted());
  const before = readFileSync(path);
  await expect(withTape(path, failing, { update: true })).rejects.toThrow("No key");
  expect(readFileSync(path)).toEqual(before);
});

test("a response that outlives its function is on the tape whole", async () => {
  const path = scratchFolder()("stream.retake");
  let finish;
  const server = await serve((_request, response) => {
    response.write("first ");
    finish = () => response.end("last");
  });
  const recorded = await withTape(path, async () => {
    const response = await fetch(server.url);
    finish();
    return response.status;
  });
  expect(recorded).toBe(200);
  expect(readFileSync(path, "utf8")).toContain("last");
});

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

test("a trace depends neither on which parallel call is faster, nor on the order of a result's keys", async () => {
  function parallel(slow, result) {
    const inner = tool("inner", (name) => name);
    const outer = tool("outer", async (name) => {
      if (name === slow) await nextTurn().then(nextTurn);
      inner(name);
      return result;
    });
    return traceTools(() => Promise.all([outer("a"), outer("b")]));
  }
  const first = await parallel("a", { x: 1, y: 2 });
  expect(first.tools.map(({ name, args }) => name + args)).toEqual(["outera", "innera", "outerb", "innerb"]);
  expect(await parallel("b", { y: 2, x: 1 })).toEqual(first);
});

test("a trace holds what was thrown, and results only when asked", async () => {
  const work = () => {
    counted()();
    tool("charge", () => {
      throw new RangeError("Too much");
    })(5, "usd");
  };
  const error = { name: "RangeError", message: "Too much" };
  expect(await traceTools(work, { results: true })).toMatchObject({
    error,
    output: null,
    tools: [{ result: 1 }, { name: "charge", args: [5, "usd"], error }],
  });
  expect((await traceTools(work)).tools[0]).not.toHaveProperty("result");
});

test("a snapshot is created, compared, and updated", () => {
  const pathOf = scratchFolder({ "broken.json": "<<<<<<<" });
  const path = pathOf("calls.json");
  const drifted = trace({ output: "new" });
  expect(assertToolSnapshot(trace(), path).status).toBe("CREATED");
  expect(assertToolSnapshot(drifted, path).status).toBe("OUTPUT_DRIFT");
  expect(() => assertToolSnapshot(drifted, path, { failOn: ["OUTPUT_DRIFT"] })).toThrow('- "out"\n+ "new"');
  expect(() => assertToolSnapshot(drifted, path, { failOn: ["DRIFT"] })).toThrow("failOn takes");
  expect(assertToolSnapshot(drifted, path, { update: true }).status).toBe("UPDATED");
  expect(assertToolSnapshot(drifted, path).status).toBe("PASSED");

  expect(() => assertToolSnapshot(drifted, pathOf("broken.json"))).toThrow("is not a tool snapshot");
  expect(() => assertToolSnapshot(Promise.resolve(drifted), path)).toThrow("await traceTools");
  vi.stubEnv("CI", "true");
  expect(() => assertToolSnapshot(drifted, pathOf("new.json"))).toThrow("while CI is set");
});

test("a second snapshot in one test is told to take a name", () => {
  const context = { testPath: scratchFolder()("agent.test.js"), currentTestName: "twice" };
  const match = (...args) => matchers.toMatchToolSnapshot.call(context, ...args);
  expect(match(trace()).pass).toBe(true);
  expect(match(trace({ tools: [] })).message()).toContain("needs its own { name }");
  expect(match(trace({ tools: [] }), { name: "other" }).pass).toBe(true);
});
