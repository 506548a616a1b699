import { parse } from "lossless-json";
import { isRecord } from "../../base/json.ts";

/**
 * JSON as Rust's serde_json reads and writes it. Unlike with `JSON.parse`, 64-bit integers stay whole
 * (`bigint`), `1.0` stays a float (`number`), and keys are plain data in any order.
 */
export type Exact = null | boolean | string | bigint | number | Exact[] | ExactObject;

export class ExactObject extends Map<string, Exact> {
  /** Keys that the text held with more than one value. The last value is kept. */
  readonly repeated: string[] = [];
}

export const U64_MAX = 2n ** 64n - 1n;
const I64_MIN = -(2n ** 63n);

const MAX_NESTING = 127;
const TOO_DEEP = `the JSON is nested more than ${MAX_NESTING} deep`;
const LONE_SURROGATES = /\p{Surrogate}/gu;

/** The last value of a key that an object holds with more than one value. */
class Repeated {
  readonly value: unknown;

  constructor(value: unknown) {
    this.value = value;
  }
}

/** Throws a `SyntaxError` for text that serde_json would refuse. */
export function parseExact(text: string): Exact {
  try {
    const parsed = parse(text, null, {
      parseNumber,
      onDuplicateKey: ({ newValue }) => new Repeated(newValue),
    });
    return fromParsed(parsed, 0);
  } catch (error) {
    // The parser recurses, so nesting far past the limit overflows the stack before `fromParsed` can count it.
    throw error instanceof RangeError ? new SyntaxError(TOO_DEEP) : error;
  }
}

function parseNumber(digits: string): bigint | number {
  if (/^-?\d{1,20}$/.test(digits) && digits !== "-0") return exactInteger(BigInt(digits));
  const float = Number(digits);
  if (!Number.isFinite(float)) throw new SyntaxError("a number is out of range");
  return float;
}

function fromParsed(value: unknown, depth: number): Exact {
  if (typeof value === "string") return checkedText(value);
  if (typeof value !== "object" || value === null) return value as Exact;
  if (depth >= MAX_NESTING) throw new SyntaxError(TOO_DEEP);
  if (Array.isArray(value)) return value.map((item) => fromParsed(item, depth + 1));
  const object = new ExactObject();
  for (const [key, item] of Object.entries(value)) {
    if (item instanceof Repeated) object.repeated.push(key);
    object.set(checkedText(key), fromParsed(item instanceof Repeated ? item.value : item, depth + 1));
  }
  return object;
}

function checkedText(text: string): string {
  if (text !== wellFormed(text)) throw new SyntaxError("a string has half of a surrogate pair");
  return text;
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

/** What `JSON.stringify` would keep of a value, and its bigints. Throws if serde_json could not read the result. */
export function toExact(given: unknown, depth = 1): Exact {
  const value = isRecord(given) && typeof given.toJSON === "function" ? given.toJSON() : given;
  if (typeof value === "string" || typeof value === "boolean") return value;
  if (typeof value === "bigint") return exactInteger(value);
  if (typeof value === "number") return Number.isFinite(value) ? parseNumber(String(value)) : null;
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
