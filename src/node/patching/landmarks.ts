import { Script } from "node:vm";

/**
 * Finds an SDK's classes and functions in a bundle. A minifier renames them, but keeps the names of methods and
 * properties, and strings. Plain data, so that it can be sent to Node's loader thread.
 */

export interface InBundle {
  /** Text of the module itself, since a chunk may hold no other. A file that lacks it is not searched. */
  marker: string;
  /** A class is known by one of its methods. The patch is applied once the body of each class has been evaluated. */
  classes?: Record<string, ClassLandmark>;
  /** The patch can only `replace` these, and its wrapper is made again for each call. */
  functions?: Record<string, FunctionLandmark>;
  /** The patch takes each class by itself. Otherwise it is left out unless all of its landmarks are found. */
  takesEach?: true;
  /** The module adds to its class after the body, so the patch is applied only as the first instance is made. */
  waitsForInstance?: true;
}

export interface ClassLandmark {
  method: string;
  /** What the method's text must hold. It must fit no other method of that name. */
  has: RegExp;
}

export interface FunctionLandmark {
  /** The start of the parameter list, with its bracket. */
  parameters: RegExp;
  has?: RegExp;
  /** Its patch's wrapper returns a promise, which would change a function that does not. */
  isAsync?: true;
  /** Without this text the bundler has dropped the function as unused, and it is not missed. */
  keptWith?: string;
}

export interface FoundFunction {
  start: number;
  /** Where the parameter list opens. */
  open: number;
  end: number;
  /** Empty for an anonymous function. */
  name: string;
  /** As in `async function*`. */
  keyword: string;
}

const MAX_FUNCTION_LENGTH = 100_000;
const FUNCTION_HEAD = String.raw`(?<![\w$.])((?:async\s+)?function\b\s*\*?)\s*([\w$]*)\s*`;
const BLANK = String.raw`(?:\s|/\*(?:[^*]|\*(?!/))*\*/|//[^\n]*\n)`;
/** Matches at the end of a method that another member of a class follows. In an object literal, a comma would. */
const BEFORE_MEMBER = new RegExp(String.raw`${BLANK}*[\w$#;*[]`, "y");
/** Matches at the name of a method that follows another member of a class, or the class's head. */
const AFTER_MEMBER =
  /(?<=(?:[;}]|\bclass\b[^{};]{0,500}\{)\s*(?:\/\*(?:(?!\/\*)[\s\S])*\*\/\s*)?(?:(?:static|async)\s+)*)/y;

/**
 * Whether a function or class that is called `name` in a bundle may have had one of `names`. A minifier's names are
 * short and a bundler's add to the original, so any other word is the application's own.
 */
export function mayBeNamed(name: string, names: string[]): boolean {
  return !/^[a-z]{5,}\d*$/i.test(name) || name === "default" || names.some((one) => name.includes(one));
}

/** Parameters that are one destructured object, whose first keys are these. */
export function destructuring(...keys: string[]): RegExp {
  const fields = keys.map((key) => String.raw`\s*${key}(?:\s*:\s*[\w$]+)?\s*[,}]`);
  return new RegExp(String.raw`\(\s*\{${fields.join("")}`);
}

/** A string literal, in any of the quotes that a minifier may choose. */
export function quoted(text: string): RegExp {
  return new RegExp(`["'\`]${text}["'\`]`);
}

export function findFunctions(
  source: string,
  { parameters, has, isAsync }: FunctionLandmark,
): FoundFunction[] {
  const heads = source.matchAll(new RegExp(`${FUNCTION_HEAD}(?=${parameters.source})`, "g"));
  return [...heads].flatMap(({ 0: head, 1: keyword = "", 2: name = "", index: start }) => {
    if (isAsync && !keyword.startsWith("async")) return [];
    const open = start + head.length;
    const end = endOfFunction(source, open, has);
    return end === undefined ? [] : [{ start, open, end, name, keyword }];
  });
}

/** Where each method of a class ends. */
export function findMethods(source: string, { method, has }: ClassLandmark): number[] {
  const heads = source.matchAll(
    new RegExp(String.raw`${method}(?<!(?:[\w$.#]|\bfunction[\s*]+)${method})(?=\()`, "g"),
  );
  return [...heads].flatMap(({ index }) => {
    const end = endOfFunction(source, index + method.length, has);
    if (end === undefined) return [];
    return matchesAt(BEFORE_MEMBER, source, end) || matchesAt(AFTER_MEMBER, source, index) ? [end] : [];
  });
}

function matchesAt(sticky: RegExp, source: string, at: number): boolean {
  sticky.lastIndex = at;
  return sticky.test(source);
}

/** Brackets are counted even inside strings, which is nearly always right. V8 then says whether it was. */
function endOfFunction(source: string, open: number, has: RegExp | undefined): number | undefined {
  const close = afterBrackets(source, open, "(", ")");
  if (close === undefined || !/^ ?\{/.test(source.slice(close, close + 2))) return undefined;
  const end = afterBrackets(source, close, "{", "}");
  const text = source.slice(open, end ?? open);
  return end !== undefined && (has?.test(text) ?? true) && isOneFunction(text) ? end : undefined;
}

function afterBrackets(source: string, from: number, opening: string, closing: string): number | undefined {
  const limit = Math.min(source.length, from + MAX_FUNCTION_LENGTH);
  for (let at = from, depth = 0; at < limit; at++) {
    if (source[at] === opening) depth++;
    else if (source[at] === closing && --depth === 0) return at + 1;
  }
  return undefined;
}

function isOneFunction(parametersAndBody: string): boolean {
  // These are valid only inside their class or module.
  const alone = parametersAndBody.replace(/#(?=[\w$])|\b(?:super|import)\b/g, "_");
  try {
    new Script(`({ async *method${alone} })`);
    return true;
  } catch {
    return false;
  }
}
