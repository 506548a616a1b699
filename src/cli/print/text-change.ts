import { diffLines } from "diff";
import { canonicalJson, type Json } from "../../events/json.ts";
import { commonEnds } from "../../tape/delta.ts";
import { plural } from "./format.ts";
import type { Screen } from "./screen.ts";

const CONTEXT_LINES = 2;
const MAX_LINES = 12;
const MAX_EDITS = 1000;
const CONTEXT_CHARACTERS = 80;
const MAX_CHARACTERS = 400;

/** Two values as `-` and `+` lines, cut down to where they differ. A side that is `undefined` has none. */
export function* changeLines(
  screen: Screen,
  indent: string,
  before: Json | undefined,
  after: Json | undefined,
): Generator<string> {
  const [was, now] = spelledOut(before, after);
  const hunks = diffLines(was, now, { maxEditLength: MAX_EDITS }) ?? [
    { value: was, removed: true, added: false },
    { value: now, removed: false, added: true },
  ];
  for (const [index, { value, removed, added }] of hunks.entries()) {
    const lines = value.slice(0, -1).split("\n");
    if (!removed && !added) {
      const leading = index > 0 ? lines.slice(0, CONTEXT_LINES) : [];
      const trailing = index < hunks.length - 1 ? lines.slice(leading.length).slice(-CONTEXT_LINES) : [];
      const skipped = leading.length + trailing.length < lines.length ? ["…"] : [];
      for (const line of [...leading, ...skipped, ...trailing]) {
        yield screen.line([indent, [`  ${line.slice(0, MAX_CHARACTERS)}`, "dim"]]);
      }
      continue;
    }
    const opposite = hunks[removed ? index + 1 : index - 1];
    const others = opposite?.added || opposite?.removed ? opposite.value.slice(0, -1).split("\n") : [];
    const colour = removed ? "red" : "green";
    for (const [row, line] of lines.slice(0, MAX_LINES).entries()) {
      yield* screen.block(
        [indent, [removed ? "- " : "+ ", colour]],
        [excerpt(line, others[row] ?? ""), colour],
      );
    }
    if (lines.length > MAX_LINES) {
      yield screen.line([indent, [`  … ${plural(lines.length - MAX_LINES, "more line")}`, "dim"]]);
    }
  }
}

function spelledOut(before: Json | undefined, after: Json | undefined): [string, string] {
  const values = [before, after].filter((value) => value !== undefined);
  // Beside another kind of value a string keeps its quotes, or "1" and 1 would look the same.
  const areTexts = values.every((value) => typeof value === "string");
  const areShort =
    areTexts || values.every((value) => canonicalJson(value).length <= CONTEXT_CHARACTERS * 1.5);
  const spell = (value: Json | undefined) => {
    if (value === undefined) return "";
    return `${areTexts ? value : canonicalJson(value, areShort ? undefined : 2)}\n`;
  };
  return [spell(before), spell(after)];
}

/** The part of a long line around where it first differs from `other`. */
function excerpt(line: string, other: string): string {
  if (line.length <= MAX_CHARACTERS) return line;
  const { prefix, suffix } = commonEnds(line, other);
  const from = Math.max(0, prefix - CONTEXT_CHARACTERS);
  const to = Math.min(line.length - suffix + CONTEXT_CHARACTERS, from + MAX_CHARACTERS);
  return `${from > 0 ? "…" : ""}${line.slice(from, to)}${to < line.length ? "…" : ""}`;
}
