import { isRecord } from "../../base/json.ts";

/**
 * JSON as Rust's serde_json reads and writes it, which `JSON.parse` cannot be: 64-bit integers stay whole
 * (`bigint`), `1.0` stays a float (`number`), and keys are plain data in any order.
 */
export type Exact = null | boolean | string | bigint | number | Exact[] | ExactObject;

export class ExactObject extends Map<string, Exact> {
  /** Keys that the text held more than once. The last value stands. */
  readonly repeated: string[] = [];
}

export const U64_MAX = 2n ** 64n - 1n;
const I64_MIN = -(2n ** 63n);

const MAX_NESTING = 127;
const LITERALS = { true: true, false: false, null: null };
const SPACE = /[ \t\r\n]*/y;
const LITERAL = /true|false|null/y;
const NUMBER = /-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?/y;
const LONE_SURROGATES = /\p{Surrogate}/gu;

/** Throws a `SyntaxError` that names the column. */
export function parseExact(text: string): Exact {
  let at = 0;

  function fail(problem: string): never {
    throw new SyntaxError(`${at < text.length ? problem : "the JSON is cut off"} at column ${at + 1}`);
  }

  function take(pattern: RegExp): string | undefined {
    pattern.lastIndex = at;
    const match = pattern.exec(text)?.[0];
    at += match?.length ?? 0;
    return match;
  }

  function skip(character: string): boolean {
    take(SPACE);
    if (text[at] !== character) return false;
    at += 1;
    return true;
  }

  function readValue(depth: number): Exact {
    if (skip('"')) return readString();
    if (skip("[")) {
      const array: Exact[] = [];
      readItems("]", depth, () => array.push(readValue(depth + 1)));
      return array;
    }
    if (skip("{")) {
      const object = new ExactObject();
      readItems("}", depth, () => {
        const key = skip('"') ? readString() : fail("expected a key");
        if (!skip(":")) fail("expected `:`");
        if (object.has(key)) object.repeated.push(key);
        object.set(key, readValue(depth + 1));
      });
      return object;
    }
    const literal = take(LITERAL);
    return literal ? LITERALS[literal as keyof typeof LITERALS] : readNumber();
  }

  function readItems(closer: string, depth: number, readItem: () => void): void {
    if (depth >= MAX_NESTING) fail(`nested more than ${MAX_NESTING} deep`);
    if (skip(closer)) return;
    do readItem();
    while (skip(","));
    if (!skip(closer)) fail(`expected \`,\` or \`${closer}\``);
  }

  function readString(): string {
    let end = at;
    while (end < text.length && text[end] !== '"') end += text[end] === "\\" ? 2 : 1;
    let value: string;
    try {
      value = JSON.parse(text.slice(at - 1, end + 1));
    } catch {
      if (end >= text.length) at = text.length;
      fail("a string has a bad escape or a control character");
    }
    if (value !== wellFormed(value)) fail("a string has half of a surrogate pair");
    at = end + 1;
    return value;
  }

  function readNumber(): bigint | number {
    const digits = take(NUMBER) ?? fail("expected a value");
    if (/^-?\d{1,20}$/.test(digits) && digits !== "-0") return exactInteger(BigInt(digits));
    const float = Number(digits);
    if (!Number.isFinite(float)) throw new SyntaxError(`a number is out of range before column ${at + 1}`);
    return float;
  }

  const value = readValue(0);
  take(SPACE);
  if (at < text.length) fail("unexpected text after the value");
  return value;
}

/** Compact JSON with keys sorted by their UTF-8 bytes. */
export function writeExact(value: Exact): string {
  if (typeof value === "string") return quote(value);
  if (typeof value === "number") return writeFloat(value);
  if (Array.isArray(value)) return `[${value.map(writeExact).join(",")}]`;
  if (value instanceof ExactObject) {
    const entries = [...value].sort(([a], [b]) => Buffer.compare(Buffer.from(a), Buffer.from(b)));
    return `{${entries.map(([key, item]) => `${quote(key)}:${writeExact(item)}`).join(",")}}`;
  }
  return String(value);
}

/** What `JSON.stringify` would keep of a value, and its bigints. Throws where no reader would take it. */
export function toExact(given: unknown, depth = 1): Exact {
  const value = isRecord(given) && typeof given.toJSON === "function" ? given.toJSON() : given;
  if (typeof value === "string" || typeof value === "boolean") return value;
  if (typeof value === "bigint") return exactInteger(value);
  if (typeof value === "number") return Number.isFinite(value) ? parseExact(String(value)) : null;
  if (typeof value !== "object" || value === null) return null;
  if (depth >= MAX_NESTING) throw new RangeError(`it is circular or nested ${MAX_NESTING} deep`);
  if (Array.isArray(value)) return Array.from(value, (item) => toExact(item, depth + 1));
  const object = new ExactObject();
  for (const [key, item] of Object.entries(value)) {
    const omitted = item === undefined || typeof item === "function" || typeof item === "symbol";
    if (!omitted) object.set(wellFormed(key), toExact(item, depth + 1));
  }
  return object;
}

/** A JSON string. Half a surrogate pair, which Rust refuses, becomes U+FFFD. */
export function quote(text: string): string {
  return JSON.stringify(wellFormed(text));
}

function wellFormed(text: string): string {
  return text.replace(LONE_SURROGATES, "\ufffd");
}

function exactInteger(integer: bigint): bigint | number {
  if (integer >= I64_MIN && integer <= U64_MAX) return integer;
  if (!Number.isFinite(Number(integer))) throw new RangeError("a number is out of range");
  return Number(integer);
}

/** The shortest digits, laid out as Rust does: always with a point or an exponent. */
function writeFloat(float: number): string {
  if (Object.is(float, -0)) return "-0.0";
  const size = Math.abs(float);
  if (size !== 0 && (size < 1e-5 || size >= 1e16)) return float.toExponential().replace("e+", "e");
  return Number.isInteger(float) ? `${float}.0` : String(float);
}

/** The fields of one JSON line, which must be an object that repeats none of `known`. */
export function exactFields(value: Exact | undefined, known: readonly string[], what: string): ExactObject {
  if (!(value instanceof ExactObject)) throw new SyntaxError(`${what} must be a JSON object`);
  const repeated = value.repeated.find((key) => known.includes(key));
  if (repeated) throw new SyntaxError(`\`${repeated}\` appears twice`);
  return value;
}
