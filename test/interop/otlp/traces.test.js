import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { decodeTraces } from "../../../src/interop/otlp/intake.ts";
import { readSpan } from "../../../src/interop/otlp/read-span.ts";
import { traceRun } from "../../../src/interop/otlp/trace-run.ts";
import { agent, built, chat, outline, request, runOf, runsIn, span, toolRun } from "./support.js";

const failed = { status: { code: 2, message: "Overloaded" } };

const runOfRecords = (records) => traceRun(records, (record) => record);

describe("each call counts once", () => {
  test.each([
    [
      "under an agent that adds them up",
      [
        { id: 1, attributes: agent("a", { "gen_ai.usage.input_tokens": 30 }) },
        { id: 2, parent: 1, attributes: chat(10) },
        { id: 3, parent: 1, attributes: chat(20) },
      ],
      ["10", "20"],
    ],
    [
      "under a model span that adds them up",
      [
        { id: 1, attributes: chat(30) },
        { id: 2, parent: 1, attributes: chat(10) },
        { id: 3, parent: 1, attributes: chat(20) },
      ],
      ["10", "20"],
    ],
    [
      "in three wrappers",
      [
        { id: 1, attributes: chat(10) },
        { id: 2, parent: 1 },
        { id: 3, parent: 2, attributes: chat(10) },
        { id: 4, parent: 3, attributes: chat() },
      ],
      ["10"],
    ],
    [
      "where only the wrapper of a retry has the count",
      [
        { id: 1, attributes: chat(10) },
        { id: 2, parent: 1, attributes: chat(), ...failed },
        { id: 3, parent: 1, attributes: chat() },
      ],
      ["undefined", "10"],
    ],
    [
      "from two instrumentations side by side",
      [
        { id: 1, at: [0, 9], scope: "langchain", attributes: chat(10) },
        { id: 2, at: [1, 8], scope: "openai", attributes: chat(10) },
      ],
      ["10"],
    ],
    [
      "but alike calls in parallel are two",
      [
        { id: 1, at: [0, 9], attributes: chat(10) },
        { id: 2, at: [1, 8], attributes: chat(10) },
      ],
      ["10", "10"],
    ],
    [
      "for an agent that runs at the provider",
      [{ id: 1, kind: 3, attributes: agent("a", { "gen_ai.usage.input_tokens": 30 }) }],
      ["30"],
    ],
    [
      "for a tool that two instrumentations wrap",
      [
        { id: 1, scope: "agent", attributes: toolRun("t") },
        { id: 2, parent: 1, scope: "mcp", attributes: toolRun("t") },
      ],
      ["t"],
    ],
    [
      "but a tool that calls itself is two",
      [
        { id: 1, attributes: toolRun("t") },
        { id: 2, parent: 1, attributes: toolRun("t") },
      ],
      ["t", "t in 1"],
    ],
  ])("%s", async (_name, spans, expected) => {
    expect(outline(await runOf(...spans))).toEqual(expected);
  });
});

describe("sub-agents", () => {
  test("nest under their tool, even inside a model span and with a clock that is behind", async () => {
    const run = await runOf(
      { id: 1, at: [10, 90], attributes: chat(10) },
      { id: 2, parent: 1, at: [20, 80], attributes: toolRun("ask") },
      { id: 3, parent: 2, at: [15, 95], attributes: agent("helper") },
      { id: 4, parent: 3, at: [15, 95], attributes: chat(20) },
    );
    expect(outline(run)).toEqual(["10", "ask", "20 in 2"]);
    const ends = run.events.filter(({ type }) => type === "step.end").map(({ n }) => n);
    expect(ends.indexOf(3)).toBeLessThan(ends.indexOf(2));
  });

  test.each([
    ["that fills a tool's time is its work", [11, 99], "20 in 1"],
    ["that only happens to run meanwhile is not", [40, 50], "20"],
  ])("an unlinked one %s", async (_name, at, expected) => {
    const run = await runOf(
      { id: 1, at: [10, 100], attributes: toolRun("ask") },
      { id: 2, at, attributes: agent("helper") },
      { id: 3, parent: 2, at, attributes: chat(20) },
    );
    expect(outline(run)).toEqual(["ask", expected]);
  });
});

test("a failed root fails the run, and a failed step does not", async () => {
  const step = { id: 2, parent: 1, attributes: chat(), ...failed };
  expect((await runOf({ id: 1, ...failed }, step)).status).toBe("failed");
  expect(await runOf({ id: 1 }, step)).toMatchObject({
    status: "completed",
    steps: [{ outcome: "error", error: { message: "Overloaded" } }],
  });
});

test("each trace is a run, whose id stays as the trace grows", async () => {
  const spans = [span({ id: 1, attributes: chat(10) }), span({ id: 1, traceId: "f".repeat(32) })];
  const before = await runsIn(request(spans));
  const after = await runsIn(request([...spans, span({ id: 2, attributes: chat(20) })]));
  expect(after.map(({ header }) => header.id)).toEqual(before.map(({ header }) => header.id));
  expect(after.map(outline)).toEqual([["10", "20"], []]);
});

test("a growing prompt is stored as deltas", async () => {
  const messages = [];
  const spans = Array.from({ length: 50 }, (_, turn) => {
    messages.push({
      role: "user",
      parts: [{ type: "text", content: `Turn ${turn} says hello. `.repeat(50) }],
    });
    return { id: turn + 1, attributes: chat(9, { "gen_ai.input.messages": messages.slice() }) };
  });
  const { events, steps } = await runOf(...spans);
  expect(steps.at(-1).request.messages).toHaveLength(50);
  expect(JSON.stringify(events).length).toBeLessThan(2 * JSON.stringify(messages).length);
});

test("a chain of 20,000 spans needs no deep stack", async () => {
  const spans = Array.from({ length: 20_000 }, (_, index) =>
    span({ id: index + 1, parent: index, attributes: toolRun(`t${index}`) }),
  );
  const { steps } = await built("otlp", runOfRecords(recordsOf(spans)));
  expect(steps.at(-1)).toMatchObject({ n: 20_000, parent: 19_999, outcome: "ok" });
});

function recordsOf(spans) {
  return decodeTraces(Buffer.from(JSON.stringify(request(spans))), "json").spans.map(readSpan);
}

test("any spans, cycles included, give a sound run that does not depend on order or repeats", async () => {
  const anySpan = fc.record({
    parent: fc.nat(9),
    at: fc.tuple(fc.nat(5), fc.nat(9)),
    scope: fc.constantFrom("a", "b"),
    attributes: fc.constantFrom({}, chat(), chat(10), toolRun("t"), agent("t")),
  });
  const arrivals = fc.array(anySpan, { minLength: 1, maxLength: 9, size: "max" }).chain((list) => {
    const spans = list.map((fields, index) => span({ ...fields, id: index + 1 }));
    return fc.tuple(
      fc.constant(spans),
      fc.shuffledSubarray([...spans, ...spans], { minLength: spans.length * 2 }),
    );
  });
  await fc.assert(
    fc.asyncProperty(arrivals, async ([spans, shuffled]) => {
      const run = await built("otlp", runOfRecords(recordsOf(spans)));
      const stored = JSON.parse(JSON.stringify(recordsOf(shuffled)));
      expect(await built("otlp", runOfRecords(stored))).toEqual(run);
      expect(run.steps.filter(({ n, parent, outcome }) => parent >= n || outcome !== "ok")).toEqual([]);
    }),
    { seed: 20_260_115, numRuns: 500 },
  );
});
