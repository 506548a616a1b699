import { existsSync, readFileSync } from "node:fs";
import { setImmediate as nextTurn } from "node:timers/promises";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { tool } from "../../src/index.ts";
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

test("a tape is recorded again only when asked outside CI", async () => {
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
  await withTape(path, counted());
  const before = readFileSync(path);
  await expect(withTape(path, failing, { update: true })).rejects.toThrow("No key");
  expect(readFileSync(path)).toEqual(before);
});

test("withTape refuses a promise in place of a function", async () => {
  await expect(withTape("name", Promise.resolve())).rejects.toThrow("takes a name and a function");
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

const trace = (fields) => ({
  version: 1,
  model: "m",
  output: "out",
  error: null,
  tools: [{ name: "a", args: {}, result_hash: "sha256:0" }],
  ...fields,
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

function failingWork() {
  counted()();
  tool("charge", () => {
    throw new RangeError("Too much");
  })(5, "usd");
}

test("a trace holds what was thrown", async () => {
  const error = { name: "RangeError", message: "Too much" };
  expect(await traceTools(failingWork)).toMatchObject({
    error,
    output: null,
    tools: [{ name: "count" }, { name: "charge", args: [5, "usd"], error }],
  });
});

test("a trace holds results only when asked", async () => {
  expect((await traceTools(failingWork, { results: true })).tools[0].result).toBe(1);
  expect((await traceTools(failingWork)).tools[0]).not.toHaveProperty("result");
});

const DRIFTED = trace({ output: "new" });

function savedSnapshot() {
  const path = scratchFolder()("calls.json");
  expect(assertToolSnapshot(trace(), path).status).toBe("CREATED");
  return path;
}

test("a changed output fails a snapshot only if failOn lists it", () => {
  const path = savedSnapshot();
  expect(assertToolSnapshot(DRIFTED, path).status).toBe("OUTPUT_DRIFT");
  expect(() => assertToolSnapshot(DRIFTED, path, { failOn: ["OUTPUT_DRIFT"] })).toThrow('- "out"\n+ "new"');
});

test("update rewrites a snapshot", () => {
  const path = savedSnapshot();
  expect(assertToolSnapshot(DRIFTED, path, { update: true }).status).toBe("UPDATED");
  expect(assertToolSnapshot(DRIFTED, path).status).toBe("PASSED");
});

test.each([
  ["an unknown status", DRIFTED, { failOn: ["DRIFT"] }, "failOn takes"],
  ["a file that is not a snapshot", DRIFTED, {}, "is not a tool snapshot"],
  ["a trace that was not awaited", Promise.resolve(DRIFTED), {}, "await traceTools"],
])("assertToolSnapshot refuses %s", (_, given, options, words) => {
  const path = scratchFolder({ "broken.json": "<<<<<<<" })("broken.json");
  expect(() => assertToolSnapshot(given, path, options)).toThrow(words);
});

test("a missing snapshot fails in CI", () => {
  vi.stubEnv("CI", "true");
  expect(() => assertToolSnapshot(DRIFTED, scratchFolder()("new.json"))).toThrow("while CI is set");
});

test("a second snapshot in one test is told to take a name", () => {
  const context = { testPath: scratchFolder()("agent.test.js"), currentTestName: "twice" };
  const match = (...args) => matchers.toMatchToolSnapshot.call(context, ...args);
  expect(match(trace()).pass).toBe(true);
  expect(match(trace({ tools: [] })).message()).toContain("needs its own { name }");
  expect(match(trace({ tools: [] }), { name: "other" }).pass).toBe(true);
});
