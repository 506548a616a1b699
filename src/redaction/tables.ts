import { matchEnd } from "../base/json-text.ts";
import { isCredential } from "./literals.ts";
import { classOfName, NAME_WORD, type NameClass } from "./names.ts";
import type { Match } from "./substitution.ts";

/** Finds credentials in CSV and TSV, where only the heading has their name. The table may be inside JSON. */

const MAX_HEADING = 1024;
const DELIMITER = String.raw`(?:[,;\t]|\\+t)`;
const BREAK = String.raw`(?:\r?\n|(?:\\+r)?\\+n)`;
const TITLE = String.raw`(?:\\*"[\p{L}\w #./()-]{1,64}\\*"|[\p{L}_#][\p{L}\w #./()-]{0,63})`;
/** Fast path: source code has a space after a comma, and JSON has a colon after a name. */
const ENDS_TITLE = new RegExp(
  String.raw`\\*"?${DELIMITER}\\*"?[\p{L}_#]|(?=\\*"?${BREAK})(?<=${DELIMITER}\\{0,7}"?\w[\w -]{0,63})`,
  "uy",
);
/** Matches at a title's end. Its groups are the heading's parts before and after that. */
const HEADING = new RegExp(
  String.raw`(?<=(?:^|[\n\ufeff]|\\n|[:[] ?\\*")((?:${TITLE}${DELIMITER}){0,64}(?:\\*")?[\p{L}_][\p{L}\w -]{0,63}))((?:\\*")?(?:${DELIMITER}${TITLE}){0,64})${BREAK}`,
  "uy",
);
const LINE_END = new RegExp(String.raw`${BREAK}|$|\\*"`, "y");
const NAME_ENDS = new RegExp(String.raw`(?:${NAME_WORD.source})[\w-]{0,32}`, "gi");

interface Table {
  heading: string;
  matches: Match[];
  /** Where its last whole row ends. */
  end: number;
}

/** The table in whose heading a credential's name ends at `nameEnd`. */
export function tableAt(text: string, nameEnd: number): Table | undefined {
  if (matchEnd(ENDS_TITLE, text, nameEnd) === undefined) return undefined;
  HEADING.lastIndex = nameEnd;
  const [rest, before = "", after = ""] = HEADING.exec(text) ?? [];
  const heading = before + after;
  const delimiter = new RegExp(DELIMITER).exec(heading)?.[0];
  if (rest === undefined || delimiter === undefined) return undefined;
  const columns = heading.split(delimiter).map(columnOf);
  if (columns.every(({ nameClass }) => !nameClass)) return undefined;

  const cell = cellPattern(delimiter);
  const table: Table = { heading, matches: [], end: nameEnd + rest.length };
  while (table.end < text.length) {
    const row = rowAt(text, table.end, cell, delimiter);
    if (row?.cells.length !== columns.length) break;
    for (const [index, { name, nameClass }] of columns.entries()) {
      const { start = 0, end = 0 } = row.cells[index] ?? {};
      if (nameClass && isCredential(text.slice(start, end), nameClass))
        table.matches.push({ start, end, name, contextStart: table.end });
    }
    table.end = row.end;
  }
  return table;
}

/** The heading of a table of credentials that the next piece of a stream may continue. */
export function openHeading(text: string): string | undefined {
  const end = text.lastIndexOf("\n") + 1;
  const lastLine =
    text
      .slice(Math.max(0, end - MAX_HEADING), end - 1)
      .split("\n")
      .at(-1) ?? "";
  // Fast path: the last whole line is no row.
  if (end === 0 || !/^\S[^,;\t]*[,;\t](?! )|^[,;]/.test(lastLine)) return undefined;
  let searchedTo = 0;
  for (const { 0: name, index } of text.matchAll(NAME_ENDS)) {
    const table = index < searchedTo ? undefined : tableAt(text, index + name.length);
    if (table && table.end >= end) return table.heading;
    searchedTo = table?.end ?? searchedTo;
  }
  return undefined;
}

function columnOf(title: string): { name: string; nameClass: NameClass | undefined } {
  const name = title.replace(/[\\"]/g, "");
  return { name, nameClass: classOfName(name) };
}

/** Its groups are a quoted cell's quote and its text. */
function cellPattern(delimiter: string): RegExp {
  const end = delimiter.replaceAll("\\", "\\\\");
  return new RegExp(
    String.raw`(\\*")((?:\1\1|(?!\1).){0,4096})\1(?=${end}|${BREAK}|\\*"|$)|(?:(?!${end}|${BREAK}|\\*").){0,4096}`,
    "y",
  );
}

function rowAt(text: string, from: number, cell: RegExp, delimiter: string) {
  const cells: { start: number; end: number }[] = [];
  for (let at = from; ; at += delimiter.length) {
    cell.lastIndex = at;
    const [whole = "", quote = ""] = cell.exec(text) ?? [];
    cells.push({ start: at + quote.length, end: at + whole.length - quote.length });
    at += whole.length;
    if (text.startsWith(delimiter, at)) continue;
    const end = matchEnd(LINE_END, text, at);
    return end === undefined ? undefined : { cells, end };
  }
}
