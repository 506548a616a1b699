import { expect, test } from "vitest";
import { effectsAfterCut, effectsUpToCut } from "../../web/src/run/fork-effects.ts";
import { forkRequest } from "../../web/src/run/fork-request.ts";
import { plainArguments } from "../../web/src/run/plain-arguments.ts";
import { inTreeOrder, nextProblem } from "../../web/src/run/tree.ts";

test("a preview keeps a backslash that stands before an n", () => {
  expect(plainArguments(JSON.stringify({ path: "C:\\new", text: "a\nb" })).trim()).toBe(
    "path: C:\\new, text: a b",
  );
});

test("the next problem is a failure before it is a finding, and wraps", () => {
  const kinds = ["finding", "ok", "error", "finding", "error"];
  const rows = inTreeOrder(
    kinds.map((kind, index) => ({
      n: index + 1,
      parent: null,
      status: kind === "error" ? kind : "ok",
      marks: kind === "finding" ? [kind] : [],
    })),
  );
  expect([0, 2, 3, 5, 1, 4].map((from) => nextProblem(rows, from, 1))).toEqual([3, 3, 5, 1, 4, 3]);
  expect([2, 3].map((from) => nextProblem(rows, from, -1))).toEqual([5, 4]);
});

test("a fork sends a result only if it was changed", () => {
  const original = { treatment: "result", result: '{ "a": 1 }', system: "", model: "", name: "" };
  const request = (changes, nextStep = 5) =>
    forkRequest({ n: 2, kind: "tool", nextStep }, { ...original, ...changes }, original);
  expect(request({ result: '{"a":1}', system: "New" })).toMatchObject({
    at: 5,
    result: undefined,
    system: "New",
  });
  expect(request({ result: '{"a":2}' })).toMatchObject({ at: 2, result: { a: 2 }, system: undefined });
  expect(() => request({}, null)).toThrow("would be a replay");
});

const CUT = { kind: "tool", isInferred: false, skippedTools: [], rerunTools: [], rerunCommands: [] };

test.each([
  [{}, false, /^Runs live$/],
  [{ result: 1 }, false, /^Is answered/],
  [{ live: "model" }, false, /^Comes from the tape/],
  [{}, true, /^Runs live, from the reply/],
  [{ result: 1 }, true, /runs again, contained.*gets your edit/],
  [{ fail: "No" }, true, /runs again, contained.*error “No”/],
  [{ result: 1, runTools: true }, true, /runs again, with real effects/],
  [{ result: 1, live: "all" }, true, /only when the fork ends/],
  [{ live: "model" }, true, /runs again, contained.*recorded result stands/],
])("a fork with %j says what happens to its tool (inferred: %s)", (request, isInferred, words) => {
  expect(effectsUpToCut({ at: 3, ...request }, { ...CUT, isInferred })["Step 3"]).toMatch(words);
});

test("a fork that lets uncaptured tools run never calls all tools served", () => {
  expect(effectsAfterCut({ live: "model", runTools: true }).Tools).toContain("real effects");
});
