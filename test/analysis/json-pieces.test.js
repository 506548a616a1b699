import fc from "fast-check";
import { expect, test } from "vitest";
import { align } from "../../src/analysis/align.ts";
import { objectOf, patchJson, splitJson, textOf } from "../../src/analysis/json-pieces.ts";
import { isRecord, tryParseJson } from "../../src/base/json.ts";
import { applyDelta, diffText } from "../../src/tape/delta.ts";

const value = fc.jsonValue({ maxDepth: 2 });
const key = fc.constantFrom("model", "messages", "tools", "__proto__", 'a"]', "");
const objectText = fc
  .tuple(fc.array(fc.tuple(key, fc.oneof(value, fc.array(value)))), fc.constantFrom(0, 1))
  .map(([fields, indent]) => JSON.stringify(Object.fromEntries(fields), null, indent));

function expectSameAsParse(pieced, text) {
  const parsed = tryParseJson(text);
  expect(textOf(pieced)).toBe(text);
  expect(JSON.stringify(objectOf(pieced))).toBe(JSON.stringify(isRecord(parsed) ? parsed : undefined));
}

test("any chain of deltas gives what JSON.parse gives, valid or not", () => {
  const literal = fc.constantFrom("0", ",", '"', "]", "[", "}", " ", ',"n":1', ",{}", "\\", '{"a":[');
  const ops = fc.array(fc.oneof(literal, fc.tuple(fc.nat(), fc.nat())), { maxLength: 4 });
  const edit = fc.tuple(fc.nat(), fc.nat(6), ops);
  const property = fc.property(objectText, fc.array(fc.oneof(edit, objectText)), (first, edits) => {
    let [text, pieced] = [first, splitJson(first)];
    expectSameAsParse(pieced, text);
    for (const next of edits) {
      const delta = typeof next === "string" ? diffText(text, next) : spliceAtPiece(pieced, next);
      [text, pieced] = [applyDelta(text, delta), patchJson(pieced, delta)];
      expectSameAsParse(pieced, text);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 600 });
});

/** Cuts at and near the edges of pieces, where reuse could go wrong. */
function spliceAtPiece({ pieces, length }, [place, cut, ops]) {
  const edges = [0];
  for (const piece of pieces) edges.push(edges.at(-1) + piece.text.length);
  const edge = (index) => edges[index % edges.length];
  const copy = ([from, to]) => [Math.min(edge(from), edge(to)), Math.abs(edge(to) - edge(from))];
  const at = Math.max(0, edge(place) - (cut === 6 ? 2 : 0));
  const resume = cut % 2 === 0 ? at : Math.max(at, edge(place + cut));
  return [[0, at], ...ops.map((op) => (typeof op === "string" ? op : copy(op))), [resume, length - resume]];
}

test("messages that a delta copies keep their identity when the prompt changes and the window slides", () => {
  const messages = Array.from({ length: 9 }, (_, index) => ({ content: `${index} `.repeat(100) }));
  const body = (time, from) =>
    JSON.stringify({ messages: [{ time }, ...messages.slice(from, from + 6)], n: 1 });
  const before = splitJson(body(1, 0));
  const after = patchJson(before, diffText(body(1, 0), body(2, 2)));
  expect(objectOf(after)).toEqual(JSON.parse(body(2, 2)));
  expect(objectOf(after).messages[2]).toBe(objectOf(before).messages[4]);
  expect(patchJson(before, [[0, before.length + 1]])).toBeUndefined();
});

test("long lists with many edits still align everything that was kept", () => {
  const a = Array.from({ length: 20_000 }, (_, index) => (index % 2 ? "repeated" : `step ${index}`));
  const b = a.flatMap((item, index) => (index % 10 === 0 ? [item, "repeated"] : item));
  const pairs = align(a, b);
  expect(pairs).toHaveLength(a.length);
  expect(pairs.every(([x, y], index) => a[x] === b[y] && y > (pairs[index - 1]?.[1] ?? -1))).toBe(true);
});
