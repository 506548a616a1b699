import { isUtf8 } from "node:buffer";
import type { RetakeError } from "../../base/errors.ts";
import { isRecord, type Json, type JsonObject, jsonExcess, tryParseJson } from "../../base/json.ts";
import type { ByteSource } from "../../tape/bytes.ts";
import { formatLimit, LIMITS } from "./limits.ts";
import { JsonScanner } from "./scanner.ts";

const STRING_OR_NOT_FINITE = /"[^"\\]*(?:\\.[^"\\]*)*"|NaN|-?Infinity/g;

interface Document {
  bytes: ByteSource;
  errorAt(offset: number, problem: string, hint?: string): RetakeError;
}

/** A JSON value that has been checked but not parsed. Walk into one that may be large, and parse its pieces. */
export class JsonSpan {
  readonly start: number;
  readonly end: number;
  readonly #document: Document;
  #fields: Map<string, JsonSpan> | undefined;

  constructor(document: Document, start: number, end: number) {
    this.#document = document;
    this.start = start;
    this.end = end;
  }

  get isArray(): boolean {
    return this.#document.bytes.read(this.start, 1).toString() === "[";
  }

  get isObject(): boolean {
    return this.#document.bytes.read(this.start, 1).toString() === "{";
  }

  /** The JSON text, for a parser that keeps more than `JSON.parse` does, such as 64-bit integers. */
  text(): string {
    if (this.end - this.start > LIMITS.recordBytes) {
      throw this.error(`this record is larger than ${formatLimit(LIMITS.recordBytes)}, which is the limit`);
    }
    const bytes = this.#document.bytes.read(this.start, this.end - this.start);
    if (isUtf8(bytes)) return bytes.toString();
    const decoded = Buffer.from(bytes.toString());
    const at = this.start + bytes.findIndex((byte, index) => byte !== decoded[index]);
    throw this.#document.errorAt(
      at,
      "the text is not valid UTF-8",
      "Save the file again as UTF-8 or UTF-16.",
    );
  }

  parse(): Json {
    const text = this.text();
    const value = tryParseJson(text);
    if (value !== undefined) return value;
    const excess = jsonExcess(text);
    if (excess) throw this.error(`this record ${excess}, which is the limit`);
    return JSON.parse(
      text.replace(STRING_OR_NOT_FINITE, (match) => (match.startsWith('"') ? match : "null")),
    );
  }

  /** The parsed value, which must be an object. `what` names it in the error, as in "a message". */
  object(what: string): JsonObject {
    const value = this.parse();
    if (!isRecord(value)) throw this.error(`expected ${what}, which is a JSON object`);
    return value;
  }

  /** The items of an array; none for any other value. */
  *items(): Generator<JsonSpan> {
    const scanner = new JsonScanner(this.#document.bytes, this.start, this.end);
    if (!scanner.take("[") || scanner.take("]")) return;
    do yield this.#next(scanner);
    while (scanner.take(","));
  }

  firstItem(): JsonSpan | undefined {
    return this.items().next().value;
  }

  /** A field of an object; `undefined` for any other value. */
  get(key: string): JsonSpan | undefined {
    this.#fields ??= this.#scanFields();
    return this.#fields.get(key);
  }

  /** The names of an object's fields; none for any other value. */
  keys(): string[] {
    this.#fields ??= this.#scanFields();
    return [...this.#fields.keys()];
  }

  has(...keys: string[]): boolean {
    return keys.every((key) => this.get(key) !== undefined);
  }

  /** A field's parsed value. */
  value(key: string): Json | undefined {
    return this.get(key)?.parse();
  }

  /** The items of a field that must be an array. */
  list(key: string): Generator<JsonSpan> {
    const field = this.get(key);
    if (!field?.isArray) throw (field ?? this).error(`"${key}" is missing or is not an array`);
    return field.items();
  }

  /** An error that names the file and the line where this value starts. */
  error(problem: string, hint?: string): RetakeError {
    return this.#document.errorAt(this.start, problem, hint);
  }

  #scanFields(): Map<string, JsonSpan> {
    const fields = new Map<string, JsonSpan>();
    const scanner = new JsonScanner(this.#document.bytes, this.start, this.end);
    if (!scanner.take("{") || scanner.take("}")) return fields;
    do {
      const key = String(this.#next(scanner).parse());
      scanner.take(":");
      fields.set(key, this.#next(scanner));
    } while (scanner.take(","));
    return fields;
  }

  #next(scanner: JsonScanner): JsonSpan {
    scanner.hasMore();
    const start = scanner.offset;
    scanner.skipValue();
    return new JsonSpan(this.#document, start, scanner.offset);
  }
}
