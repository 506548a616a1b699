import { canonicalJson, type Json } from "../../base/json.ts";
import { textChange } from "../../tape/text-change.ts";
import type { Colour } from "../terminal.ts";
import type { Screen } from "./screen.ts";

export const MARK_COLOURS: Record<string, Colour> = { "- ": "red", "+ ": "green", "  ": "dim" };

/** JSON up to this length stays on one line. */
const SHORT_JSON = 120;

/** Two values as `-` and `+` lines, cut down to where they differ. A side that is `undefined` has none. */
export function* changeLines(
  screen: Screen,
  indent: string,
  before: Json | undefined,
  after: Json | undefined,
): Generator<string> {
  for (const line of textChange(...spelledOut(before, after))) {
    const mark = line.slice(0, 2);
    const colour = MARK_COLOURS[mark] ?? "dim";
    if (colour === "dim") yield screen.line([indent, [line, colour]]);
    else yield* screen.block([indent, [mark, colour]], [line.slice(2), colour]);
  }
}

function spelledOut(before: Json | undefined, after: Json | undefined): [string, string] {
  const values = [before, after].filter((value) => value !== undefined);
  // Beside another kind of value a string keeps its quotes, or "1" and 1 would look the same.
  const areTexts = values.every((value) => typeof value === "string");
  const areShort = areTexts || values.every((value) => canonicalJson(value).length <= SHORT_JSON);
  function spell(value: Json | undefined): string {
    if (value === undefined) return "";
    return `${areTexts ? value : canonicalJson(value, areShort ? undefined : 2)}\n`;
  }
  return [spell(before), spell(after)];
}
