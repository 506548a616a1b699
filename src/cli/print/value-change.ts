import { canonicalJson, type Json } from "../../base/json.ts";
import { textChange } from "../../tape/text-change.ts";
import type { Colour } from "../terminal.ts";
import type { Screen } from "./screen.ts";

export const MARK_COLOURS: Record<string, Colour> = { "- ": "red", "+ ": "green", "  ": "dim" };

/** JSON up to this length stays on one line. */
const SHORT_JSON = 120;

/** Two values as `-` and `+` lines, reduced to the parts that differ. An `undefined` side has no lines. */
export function* changeLines(
  screen: Screen,
  indent: string,
  before: Json | undefined,
  after: Json | undefined,
): Generator<string> {
  for (const line of textChange(...asTexts(before, after))) {
    const mark = line.slice(0, 2);
    const colour = MARK_COLOURS[mark] ?? "dim";
    if (colour === "dim") yield screen.line([indent, [line, colour]]);
    else yield* screen.block([indent, [mark, colour]], [line.slice(2), colour]);
  }
}

function asTexts(before: Json | undefined, after: Json | undefined): [string, string] {
  const values = [before, after].filter((value) => value !== undefined);
  // A string keeps its quotes when compared with another type, so that "1" and 1 look different.
  const areTexts = values.every((value) => typeof value === "string");
  const areShort = areTexts || values.every((value) => canonicalJson(value).length <= SHORT_JSON);
  function format(value: Json | undefined): string {
    if (value === undefined) return "";
    return `${areTexts ? value : canonicalJson(value, areShort ? undefined : 2)}\n`;
  }
  return [format(before), format(after)];
}
