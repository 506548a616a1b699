import { canonicalJson, isRecord, type Json } from "../../base/json.ts";
import { textChange } from "../../tape/text-change.ts";

const MAX_PLACES = 3;
const MAX_LINES = 30;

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
  const lines = textChange(recorded, actual);
  return (lines.length > MAX_LINES ? [...lines.slice(0, MAX_LINES), "… and more"] : lines).join("\n");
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
