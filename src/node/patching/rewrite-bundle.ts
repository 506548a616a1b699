import { type FoundFunction, findFunctions, findMethods, type InBundle } from "./landmarks.ts";

/** The global through which a rewritten bundle hands over its classes and functions. */
export const BUNDLE_RECEIVER = "retake.bundles";

export interface RewrittenBundle {
  source: string;
  /** The indexes of the patches that were found. */
  found: number[];
}

interface Edit {
  start: number;
  end: number;
  text: string;
}

const RECEIVER = `globalThis[Symbol.for("${BUNDLE_RECEIVER}")]`;
/** In development, webpack keeps each module as a string. */
const EVALUATED_MODULE = /^(eval\((?:__webpack_require__\.ts\()?)(".*")(?=\)+;$)/gm;

/** Adds calls of the receiver where the patches' landmarks are. No line moves. `undefined` if there are none. */
export function rewriteBundle(sought: (InBundle | undefined)[], source: string): RewrittenBundle | undefined {
  const marked = new Set(sought.flatMap((inBundle) => inBundle?.marker ?? []));
  for (const marker of marked) if (!source.includes(marker)) marked.delete(marker);
  if (marked.size === 0 || source.includes(BUNDLE_RECEIVER)) return undefined;
  const found = new Set<number>();

  function rewriteCode(code: string): string {
    const edits = sought.flatMap((inBundle, index) => {
      const own = inBundle && marked.has(inBundle.marker) ? editsFor(index, inBundle, code) : [];
      if (own.length > 0) found.add(index);
      return own;
    });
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
  for (const [name, landmark] of Object.entries(classes)) {
    const ends = findMethods(code, landmark);
    if (ends.length === 0 && !takesEach) return [];
    const field = waitsForInstance ? `#retake${index}=${RECEIVER}?.constructing(${index});` : "";
    const text = `static{${RECEIVER}?.takeClass(${index},"${name}",this)}${field}`;
    edits.push(...ends.map((end) => ({ start: end, end, text })));
  }
  for (const [name, landmark] of Object.entries(functions)) {
    const places = findFunctions(code, landmark);
    if (places.length === 0 && code.includes(landmark.keptWith ?? "")) return [];
    edits.push(...places.flatMap((place) => wrapping(index, name, place)));
  }
  return edits;
}

/** The function moves inside one of its name, which is valid as a declaration and as an expression. */
function wrapping(index: number, key: string, { start, open, end, name, keyword }: FoundFunction): Edit[] {
  const head = `function ${name}(){return ${RECEIVER}.wrap(${index},"${key}",${keyword}`;
  return [
    { start, end: open, text: head },
    { start: end, end, text: ").apply(this,arguments)}" },
  ];
}

function applyEdits(code: string, edits: Edit[]): string {
  let result = "";
  let from = 0;
  for (const { start, end, text } of edits.sort(
    (one, other) => one.start - other.start || one.end - other.end,
  )) {
    if (start < from) throw new Error("Two landmarks fit one function");
    result += code.slice(from, start) + text;
    from = end;
  }
  return result + code.slice(from);
}
