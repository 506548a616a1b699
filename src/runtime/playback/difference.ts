import { diffLines } from "diff";
import { canonicalJson, isRecord, type Json } from "../../events/json.ts";
import { commonEnds } from "../../tape/delta.ts";

const MAX_PLACES = 3;
const MAX_LINES = 12;
const LINE_WIDTH = 160;
/** Shown on either side of a change inside a long line. */
const CONTEXT = 60;
const MAX_EDITS = 2000;

interface Place {
  path: string;
  recorded: Json | undefined;
  actual: Json | undefined;
}

/** The first few places where two values differ, with `-` for what was recorded and `+` for what came now. */
export function describeDifference(recorded: Json, actual: Json): string {
  const lines: string[] = [];
  let count = 0;
  for (const place of places(recorded, actual, "")) {
    if (++count > MAX_PLACES) return [...lines, "… and more"].join("\n");
    if (place.path !== "") lines.push(place.path);
    lines.push(describeTextDifference(asText(place.recorded), asText(place.actual)));
  }
  return lines.join("\n");
}

export function describeTextDifference(recorded: string, actual: string): string {
  const changes = diffLines(recorded, actual, { maxEditLength: MAX_EDITS });
  if (!changes) return changedLines(recorded, actual).join("\n");

  const lines: string[] = [];
  for (const [index, change] of changes.entries()) {
    const next = changes[index + 1];
    if (change.removed) lines.push(...changedLines(change.value, next?.added ? next.value : ""));
    else if (change.added && !changes[index - 1]?.removed) lines.push(...changedLines("", change.value));
    else if (!change.added && next) lines.push(`  ${clip(toLines(change.value).at(-1) ?? "")}`);
  }
  const hidden = lines.length - 2 * MAX_LINES;
  return (hidden > 0 ? [...lines.slice(0, 2 * MAX_LINES), `… and ${hidden} more lines`] : lines).join("\n");
}

function* places(recorded: Json | undefined, actual: Json | undefined, path: string): Generator<Place> {
  if (Array.isArray(recorded) && Array.isArray(actual)) {
    yield* arrayPlaces(recorded, actual, path);
  } else if (isRecord(recorded) && isRecord(actual)) {
    for (const key of new Set([...Object.keys(recorded), ...Object.keys(actual)])) {
      yield* places(recorded[key], actual[key], path === "" ? key : `${path}.${key}`);
    }
  } else if (recorded !== actual) {
    yield { path, recorded, actual };
  }
}

/** The common tail is set aside first, so that an inserted message does not shift all those after it. */
function* arrayPlaces(recorded: Json[], actual: Json[], path: string): Generator<Place> {
  let tail = 0;
  const shorter = Math.min(recorded.length, actual.length);
  while (tail < shorter && canonicalJson(recorded.at(-1 - tail)) === canonicalJson(actual.at(-1 - tail)))
    tail++;
  const before = recorded.slice(0, recorded.length - tail);
  const after = actual.slice(0, actual.length - tail);
  for (let index = 0; index < Math.max(before.length, after.length); index++) {
    const item = before[index] ?? after[index];
    const role = isRecord(item) && typeof item.role === "string" ? ` (${item.role})` : "";
    for (const place of places(before[index], after[index], `${path}[${index}]`)) {
      yield { ...place, path: place.path + role };
    }
  }
}

function asText(value: Json | undefined): string {
  if (value === undefined) return "";
  return typeof value === "string" && value !== "" ? value : JSON.stringify(value);
}

function changedLines(removed: string, added: string): string[] {
  const { prefix } = commonEnds(removed, added);
  const lineStart = prefix > 0 ? removed.lastIndexOf("\n", prefix - 1) + 1 : 0;
  // In a long line, start shortly before the change.
  const isFar = prefix - lineStart > LINE_WIDTH - CONTEXT;
  const from = (text: string) => (isFar ? `…${text.slice(prefix - CONTEXT)}` : text.slice(lineStart));
  const marked = (mark: string, text: string) =>
    toLines(from(text))
      .slice(0, MAX_LINES)
      .map((line) => `${mark} ${clip(line)}`);
  return [...marked("-", removed), ...marked("+", added)];
}

function toLines(text: string): string[] {
  return text === "" ? [] : text.replace(/\n$/, "").split("\n");
}

function clip(line: string): string {
  return line.length > LINE_WIDTH ? `${line.slice(0, LINE_WIDTH)}…` : line;
}
