import { type Json, type JsonObject, tryParseJson } from "../base/json.ts";
import { matchEnd, valueEnd } from "../base/json-text.ts";
import { applyDelta } from "../tape/delta.ts";
import type { DeltaOp } from "../tape/events.ts";

/**
 * A JSON object held as pieces: its fields, and the elements of those that are arrays. Applying a delta
 * keeps each piece that a copy covers whole, parsed value and all, so only changed text is ever parsed.
 */
export interface PiecedJson {
  readonly length: number;
  /** Joined, they are the whole text. Text that is not a JSON object is one `opaque` piece. */
  readonly pieces: readonly Piece[];
  /** The value of each piece, so that an array field is a slice of this list. */
  readonly values: readonly Json[];
  /** The indexes of the pieces that are not array elements. */
  readonly nonElements: readonly number[];
}

/** A place in the grammar: before the object, between its fields, inside an array field, or past the end. */
type Place = "start" | "fields" | "emptyArray" | "array" | "done";

type Piece = { text: string; from: Place; to: Place } & (
  | { kind: "field"; key: string; value: Json }
  | { kind: "arrayStart"; key: string }
  | { kind: "element"; value: Json }
  | { kind: "punctuation" | "opaque" }
);

const SPACE = "[ \\t\\r\\n]*";
const FIRST_KEY = new RegExp(`${SPACE}\\{${SPACE}(?=")`, "y");
const NEXT_KEY = new RegExp(`${SPACE},${SPACE}(?=")`, "y");
const COLON = new RegExp(`${SPACE}:${SPACE}`, "y");
const FIRST_ELEMENT = new RegExp(SPACE, "y");
const NEXT_ELEMENT = new RegExp(`${SPACE},${SPACE}`, "y");
const ARRAY_END = new RegExp(`${SPACE}\\]`, "y");
const OBJECT_END = new RegExp(`${SPACE}\\}${SPACE}`, "y");
const EMPTY_OBJECT = new RegExp(`${SPACE}\\{${SPACE}\\}${SPACE}`, "y");

export function splitJson(text: string): PiecedJson {
  const pieces: Piece[] = [];
  if (split(text, "start", pieces) === "done") return assemble(text.length, pieces);
  return assemble(text.length, [{ kind: "opaque", text, from: "done", to: "done" }]);
}

/** `undefined` where the delta copies more than `base` holds. */
export function patchJson(base: PiecedJson, delta: readonly DeltaOp[]): PiecedJson | undefined {
  if (delta.some((op) => typeof op !== "string" && op[0] + op[1] > base.length)) return undefined;
  return reusePieces(base, delta) ?? splitJson(applyDelta(textOf(base), delta));
}

/** What `JSON.parse` gives for the text, if that is an object. Unchanged pieces give identical values. */
export function objectOf({ pieces, values, nonElements }: PiecedJson): JsonObject | undefined {
  const fields: [string, Json][] = [];
  for (const [index, at] of nonElements.entries()) {
    const piece = pieces[at];
    if (piece?.kind === "opaque") return undefined;
    if (piece?.kind === "field") fields.push([piece.key, piece.value]);
    if (piece?.kind === "arrayStart") fields.push([piece.key, values.slice(at + 1, nonElements[index + 1])]);
  }
  return Object.fromEntries(fields);
}

export function textOf({ pieces }: PiecedJson): string {
  return pieces.map((piece) => piece.text).join("");
}

/** `undefined` where a copied piece lands somewhere it means something else, such as inside a string. */
function reusePieces(base: PiecedJson, delta: readonly DeltaOp[]): PiecedJson | undefined {
  let { index, pieceStart } = firstChangedPiece(base, delta[0]);
  const kept = index;
  const pieces: Piece[] = [];
  let place: Place | undefined = base.pieces[kept - 1]?.to ?? "start";
  let changed = "";
  let length = 0;

  for (const [position, op] of delta.entries()) {
    if (typeof op === "string") {
      changed += op;
      length += op.length;
      continue;
    }
    const [from, copied] = op;
    const to = from + copied;
    length += copied;
    while (position > 0 && pieceStart > from) pieceStart -= base.pieces[--index]?.text.length ?? 0;
    for (let piece = base.pieces[index]; piece && pieceStart < to; piece = base.pieces[++index]) {
      const pieceEnd = pieceStart + piece.text.length;
      if (pieceStart >= from && pieceEnd <= to && piece.kind !== "opaque") {
        if (changed !== "") place = split(changed, place, pieces);
        if (place !== piece.from) return undefined;
        changed = "";
        pieces.push(piece);
        place = piece.to;
      } else if (pieceEnd > from) {
        changed += piece.text.slice(Math.max(0, from - pieceStart), to - pieceStart);
      }
      pieceStart = pieceEnd;
    }
  }
  return split(changed, place, pieces) === "done" ? assemble(length, pieces, base, kept) : undefined;
}

/** Searches from the end, because a request nearly always starts with all but the last few pieces of its base. */
function firstChangedPiece({ pieces, length }: PiecedJson, first: DeltaOp | undefined) {
  const keepsStart = typeof first === "object" && first[0] === 0 && pieces[0]?.kind !== "opaque";
  if (!keepsStart) return { index: 0, pieceStart: 0 };
  let index = pieces.length;
  let pieceStart = length;
  while (pieceStart > first[1]) pieceStart -= pieces[--index]?.text.length ?? 0;
  return { index, pieceStart };
}

/** The first `kept` pieces of `base`, copied unchecked, and then `added`. */
function assemble(length: number, added: Piece[], base?: PiecedJson, kept = 0): PiecedJson {
  const { pieces = [], values = [], nonElements = [] } = base ?? {};
  const addedNonElements = added.flatMap(({ kind }, index) => (kind === "element" ? [] : kept + index));
  return {
    length,
    pieces: pieces.slice(0, kept).concat(added),
    values: values.slice(0, kept).concat(added.map((piece) => ("value" in piece ? piece.value : null))),
    nonElements: nonElements.filter((at) => at < kept).concat(addedNonElements),
  };
}

/** Appends the pieces of `text`, read from `from`, and gives the place reached. `undefined` if it is not JSON. */
function split(text: string, from: Place, pieces: Piece[]): Place | undefined {
  let place = from;
  for (let at = 0; at < text.length; ) {
    const piece = pieceAt(text, at, place);
    if (!piece) return undefined;
    pieces.push(piece);
    at += piece.text.length;
    place = piece.to;
  }
  return place;
}

function pieceAt(text: string, at: number, from: Place): Piece | undefined {
  if (from === "done") return undefined;
  const inArray = from === "array" || from === "emptyArray";
  const objectEnd = from === "start" ? EMPTY_OBJECT : OBJECT_END;
  const closed = matchEnd(inArray ? ARRAY_END : objectEnd, text, at);
  if (closed !== undefined) {
    return { kind: "punctuation", text: text.slice(at, closed), from, to: inArray ? "fields" : "done" };
  }
  if (inArray) {
    const element = valueAt(text, matchEnd(from === "array" ? NEXT_ELEMENT : FIRST_ELEMENT, text, at));
    if (!element) return undefined;
    return { kind: "element", value: element.value, text: text.slice(at, element.end), from, to: "array" };
  }

  const name = valueAt(text, matchEnd(from === "start" ? FIRST_KEY : NEXT_KEY, text, at));
  const valueStart = name && matchEnd(COLON, text, name.end);
  if (!name || valueStart === undefined) return undefined;
  const key = String(name.value);
  if (text[valueStart] === "[") {
    return { kind: "arrayStart", key, text: text.slice(at, valueStart + 1), from, to: "emptyArray" };
  }
  const field = valueAt(text, valueStart);
  if (!field) return undefined;
  return { kind: "field", key, value: field.value, text: text.slice(at, field.end), from, to: "fields" };
}

function valueAt(text: string, start: number | undefined): { value: Json; end: number } | undefined {
  if (start === undefined) return undefined;
  const end = valueEnd(text, start);
  const value = end === undefined ? undefined : tryParseJson(text.slice(start, end));
  return end === undefined || value === undefined ? undefined : { value, end };
}
