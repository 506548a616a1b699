import { type FoundFunction, findFunctions, findMethods, type InBundle, mayBeNamed } from "./landmarks.ts";

/** The global through which a rewritten bundle hands over its classes and functions. */
export const BUNDLE_RECEIVER = "__retakeBundles";

export interface RewrittenBundle {
  source: string;
  /** The indexes of the patches that were found. */
  found: number[];
}

interface Edit {
  /** The index of its patch. */
  index: number;
  start: number;
  end: number;
  text: string;
}

/**
 * A bundle may hold code as a string, to run it in a worker or another context. So added code has no quotes, names a
 * landmark by its position, and works without the receiver.
 */
const RECEIVER = `globalThis.${BUNDLE_RECEIVER}`;
/** In development, webpack keeps each module as a string. */
const EVALUATED_MODULE = /^(eval\((?:__webpack_require__\.ts\()?)(".*")(?=\)+;$)/gm;

/** Adds calls of the receiver where the patches' landmarks are. No line moves. `undefined` if there are none. */
export function rewriteBundle(sought: (InBundle | undefined)[], source: string): RewrittenBundle | undefined {
  const marked = new Set(sought.flatMap((inBundle) => inBundle?.marker ?? []));
  for (const marker of marked) if (!source.includes(marker)) marked.delete(marker);
  if (marked.size === 0 || source.includes(BUNDLE_RECEIVER)) return undefined;
  const found = new Set<number>();

  function rewriteCode(code: string): string {
    const edits = withoutConflicts(
      sought.flatMap((inBundle, index) =>
        inBundle && marked.has(inBundle.marker) ? editsFor(index, inBundle, code) : [],
      ),
    );
    for (const { index } of edits) found.add(index);
    return applyEdits(code, edits);
  }

  function rewriteString(whole: string, call: string, literal: string): string {
    if (![...marked].some((marker) => literal.includes(marker))) return whole;
    try {
      return call + JSON.stringify(rewriteCode(JSON.parse(literal)));
    } catch {
      // The string is not webpack's, which writes JSON.
      return whole;
    }
  }

  const isEvaluated = source.includes("__webpack_require__") && source.includes("\neval(");
  const rewritten = isEvaluated ? source.replace(EVALUATED_MODULE, rewriteString) : rewriteCode(source);
  return found.size > 0 ? { source: rewritten, found: [...found] } : undefined;
}

/** Code that makes the receiver apply the patches which wait for no class. */
export function announcement(found: number[]): string {
  return `${RECEIVER}?.found(${JSON.stringify(found)})`;
}

function editsFor(
  index: number,
  { classes = {}, functions = {}, takesEach, waitsForInstance }: InBundle,
  code: string,
): Edit[] {
  const edits: Edit[] = [];
  for (const [position, landmark] of Object.values(classes).entries()) {
    const ends = findMethods(code, landmark);
    if (ends.length === 0 && !takesEach) return [];
    const field = waitsForInstance ? `#retake${index}_${position}=${RECEIVER}?.constructing(${index});` : "";
    const text = `static{${RECEIVER}?.takeClass(${index},${position},this)}${field}`;
    edits.push(...ends.map((end) => ({ index, start: end, end, text })));
  }
  for (const [position, [name, landmark]] of Object.entries(functions).entries()) {
    const places = findFunctions(code, landmark).filter((place) => mayBeNamed(place.name, [name]));
    if (places.length === 0 && code.includes(landmark.keptWith ?? "")) return [];
    edits.push(...places.flatMap((place) => wrapping(index, position, place)));
  }
  return edits;
}

/** The function moves inside one of its name, which is valid as a declaration and as an expression. */
function wrapping(index: number, position: number, place: FoundFunction): Edit[] {
  const { start, open, end, name, keyword } = place;
  const head = `function ${name}(){return(${RECEIVER}?.wrapper(${index},${position})??(f=>f))(${keyword}`;
  return [
    { index, start, end: open, text: head },
    { index, start: end, end, text: ").apply(this,arguments)}" },
  ];
}

/** Sorts the edits. Where two landmarks fit one function, either may be wrong, so both patches are left out. */
function withoutConflicts(edits: Edit[]): Edit[] {
  const sorted = edits.toSorted((one, other) => one.start - other.start || one.end - other.end);
  const conflicting = sorted.flatMap((edit, at) => {
    const next = sorted[at + 1];
    return next && next.start < edit.end ? [edit.index, next.index] : [];
  });
  return sorted.filter(({ index }) => !conflicting.includes(index));
}

function applyEdits(code: string, edits: Edit[]): string {
  let result = "";
  let from = 0;
  for (const { start, end, text } of edits) {
    result += code.slice(from, start) + text;
    from = end;
  }
  return result + code.slice(from);
}
