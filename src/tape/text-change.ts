import { diffLines } from "diff";
import { commonEnds } from "./delta.ts";

const CONTEXT_LINES = 2;
const MAX_LINES_PER_HUNK = 12;
/** Past this, the texts are shown as wholly replaced: finding a shorter edit takes quadratic time. */
const MAX_EDITS = 1000;
const CONTEXT_CHARACTERS = 80;
const MAX_CHARACTERS = 400;

/**
 * A diff for people to read. A line starts with `- ` if it was removed, `+ ` if it was added, and two spaces if it
 * is context or marks omitted lines. An empty text has no lines.
 */
export function textChange(before: string, after: string): string[] {
  // A final line break counts as an empty line only where the other text has none.
  const areEnded = [before, after].every((text) => text === "" || text.endsWith("\n"));
  const ended = (text: string) => (areEnded || text === "" ? text : `${text}\n`);
  const [was, now] = [ended(before), ended(after)];
  const hunks = diffLines(was, now, { maxEditLength: MAX_EDITS }) ?? [
    { value: was, removed: true, added: false },
    { value: now, removed: false, added: true },
  ];

  return hunks.flatMap(({ value, removed, added }, index) => {
    const [previous, next] = [hunks[index - 1], hunks[index + 1]];
    if (removed) return changed("-", value, next?.added ? next.value : "");
    if (added) return changed("+", value, previous?.removed ? previous.value : "");
    return context(value, { leads: previous !== undefined, trails: next !== undefined });
  });
}

function changed(mark: "-" | "+", text: string, opposite: string): string[] {
  const [lines, others] = [linesOf(text), linesOf(opposite)];
  const shown = lines
    .slice(0, MAX_LINES_PER_HUNK)
    .map((line, row) => `${mark} ${excerpt(line, others[row] ?? "")}`);
  const hidden = lines.length - shown.length;
  return hidden > 0 ? [...shown, `  … and ${hidden} more`] : shown;
}

/** The unchanged lines that are next to a change. */
function context(text: string, { leads, trails }: { leads: boolean; trails: boolean }): string[] {
  const lines = linesOf(text);
  const leading = leads ? lines.slice(0, CONTEXT_LINES) : [];
  const trailing = trails ? lines.slice(leading.length).slice(-CONTEXT_LINES) : [];
  const skipped = leading.length + trailing.length < lines.length ? ["…"] : [];
  return [...leading, ...skipped, ...trailing].map((line) => `  ${part(line, 0, 2 * CONTEXT_CHARACTERS)}`);
}

/** The part of a long line around where it differs from `other`. */
function excerpt(line: string, other: string): string {
  if (line.length <= 2 * CONTEXT_CHARACTERS) return line;
  const { prefix, suffix } = commonEnds(line, other);
  const from = Math.max(0, prefix - CONTEXT_CHARACTERS);
  return part(line, from, Math.min(line.length - suffix + CONTEXT_CHARACTERS, from + MAX_CHARACTERS));
}

function part(line: string, from: number, to: number): string {
  return `${from > 0 ? "…" : ""}${line.slice(from, to)}${to < line.length ? "…" : ""}`;
}

function linesOf(text: string): string[] {
  return text === "" ? [] : text.slice(0, -1).split("\n");
}
