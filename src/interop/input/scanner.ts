import { matchEnd, scalarEnd, spaceEnd } from "../../base/json-text.ts";
import type { ByteSource } from "../../tape/bytes.ts";
import { formatLimit, LIMITS } from "./limits.ts";

const WINDOW_BYTES = 64 * 1024;
/** The window always holds this much unread input, so a number, a keyword or an escape is never split. */
const LOOKAHEAD_BYTES = 1024;
// biome-ignore lint/suspicious/noControlCharactersInRegex: JSON forbids exactly these in a string
const STRING_CONTENT = /(?:[^"\\\x00-\x1f]+|\\["\\/bfnrt]|\\u[\da-fA-F]{4})*/y;
const PARTIAL_ESCAPE = /\\(?:u[\da-fA-F]*)?/y;
/** `NaN` and `Infinity` are not JSON, but Python's `json` module writes them. */
const VALID_SCALAR = /^(?:true|false|null|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?|NaN|-?Infinity)$/;
const BYTE_ORDER_MARK = Buffer.from("\ufeff").toString("latin1");

export class ScanError extends Error {
  readonly offset: number;
  /** The input ended inside a value. */
  readonly isCutOff: boolean;

  constructor(problem: string, offset: number, isCutOff = false) {
    super(problem);
    this.offset = offset;
    this.isCutOff = isCutOff;
  }
}

/**
 * Validates JSON and finds the byte offsets of its values, without building them. `JSON.parse` needs the whole
 * document in memory. This holds one window of it, so an import can be larger than memory.
 */
export class JsonScanner {
  readonly #source: ByteSource;
  readonly #limit: number;
  /** Decoded as Latin-1, so that one character is one byte. */
  #window = "";
  #windowAt: number;
  #index = 0;

  constructor(source: ByteSource, from = 0, to = source.size) {
    this.#source = source;
    this.#windowAt = from;
    this.#limit = to;
  }

  get offset(): number {
    return this.#windowAt + this.#index;
  }

  /** Moves past white space, and returns whether anything follows. */
  hasMore(): boolean {
    for (;;) {
      this.#fillWindow();
      const end = spaceEnd(this.#window, this.#index);
      if (end === this.#index) return end < this.#window.length;
      this.#index = end;
    }
  }

  /** Moves past `character` if it comes next. */
  take(character: string): boolean {
    if (!this.hasMore() || this.#window[this.#index] !== character) return false;
    this.#index++;
    return true;
  }

  skipValue(depth = 0): void {
    if (this.take('"')) this.#skipString();
    else if (this.take("{")) this.#skipMembers("}", depth + 1);
    else if (this.take("[")) this.#skipMembers("]", depth + 1);
    else this.#skipScalar();
  }

  #skipMembers(closer: "}" | "]", depth: number): void {
    if (depth > LIMITS.nesting) {
      throw new ScanError(
        `the JSON is nested more than ${LIMITS.nesting} deep, which is the limit`,
        this.offset,
      );
    }
    if (this.take(closer)) return;
    do {
      if (closer === "}") {
        if (!this.take('"')) this.#fail("a key in double quotes");
        this.#skipString();
        if (!this.take(":")) this.#fail("`:`");
      }
      this.skipValue(depth);
    } while (this.take(","));
    if (!this.take(closer)) this.#fail(`\`,\` or \`${closer}\``);
  }

  #skipString(): void {
    const start = this.offset;
    for (;;) {
      this.#fillWindow();
      const from = this.#index;
      this.#index = matchEnd(STRING_CONTENT, this.#window, from) ?? from;
      if (this.offset - start > LIMITS.recordBytes) {
        const limit = formatLimit(LIMITS.recordBytes);
        throw new ScanError(`a string is longer than ${limit}, which is the limit`, start);
      }
      if (this.#window[this.#index] === '"') break;
      if (this.#index === from) this.#failInString();
    }
    this.#index++;
  }

  #skipScalar(): void {
    const scalar = this.#window.slice(this.#index, scalarEnd(this.#window, this.#index));
    const start = this.offset;
    this.#index += scalar.length;
    if (VALID_SCALAR.test(scalar)) return;
    if (scalar === "" || this.offset === this.#limit) this.#fail("a value");
    throw new ScanError(`not valid JSON: expected a value, found \`${scalar.slice(0, 20)}\``, start);
  }

  #fillWindow(): void {
    if (this.#window.length - this.#index >= LOOKAHEAD_BYTES) return;
    if (this.#windowAt + this.#window.length >= this.#limit) return;
    this.#windowAt = this.offset;
    this.#index = 0;
    const length = Math.min(WINDOW_BYTES, this.#limit - this.#windowAt);
    this.#window = this.#source.read(this.#windowAt, length).toString("latin1");
  }

  #failInString(): never {
    const escapeEnd = matchEnd(PARTIAL_ESCAPE, this.#window, this.#index);
    if (escapeEnd === undefined) this.#fail('the `"` that ends the string');
    const isUnicode = escapeEnd > this.#index + 1;
    this.#index = escapeEnd;
    this.#fail(isUnicode ? "four hex digits after `\\u`" : "an escape such as `\\n` or `\\\\`");
  }

  #fail(expected: string): never {
    const rest = this.#window.slice(this.#index);
    if (rest === "") throw new ScanError("the JSON is cut off at the end of the file", this.offset, true);
    throw new ScanError(`not valid JSON: expected ${expected}, found ${describeStart(rest)}`, this.offset);
  }
}

function describeStart(rest: string): string {
  const byte = rest.charCodeAt(0);
  if (byte === 0x0a || byte === 0x0d) return "the end of the line";
  if (byte === 0) return "a zero byte, as in UTF-16 without a byte-order mark";
  if (rest.startsWith(BYTE_ORDER_MARK)) return "a byte-order mark, as in files joined with `cat`";
  return byte >= 0x20 && byte < 0x7f ? `\`${rest[0]}\`` : `the byte 0x${byte.toString(16).padStart(2, "0")}`;
}
