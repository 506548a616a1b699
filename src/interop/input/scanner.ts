import type { ByteSource } from "../../tape/bytes.ts";
import { formatLimit, LIMITS } from "./limits.ts";

const WINDOW_BYTES = 256 * 1024;
const END = -1;
const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const ESCAPES = codesOf('"\\/bfnrt');
const HEX_DIGITS = codesOf("0123456789abcdefABCDEF");
const WORD_CHARACTERS = codesOf("0123456789+-.abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ");
const WORD = /^(?:true|false|null|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?)$/;
const MAX_WORD = 1024;

/** What Python's `json` module writes for floats that JSON has no word for. */
const NOT_FINITE = /^(?:NaN|-?Infinity)$/;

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
 * Checks JSON and finds where its values lie, without building them. That is what lets a document larger than
 * memory be read a piece at a time, and an error name its line.
 */
export class Scanner {
  readonly #source: ByteSource;
  readonly #limit: number;
  #window: Buffer = Buffer.alloc(0);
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

  /** Moves past white space, and tells whether anything follows. */
  hasMore(): boolean {
    let byte = this.#peek();
    while (byte === 0x20 || byte === 0x0a || byte === 0x0d || byte === 0x09) {
      this.#index++;
      byte = this.#peek();
    }
    return byte !== END;
  }

  /** Moves past `character` if it comes next. */
  take(character: string): boolean {
    if (!this.hasMore() || this.#peek() !== character.charCodeAt(0)) return false;
    this.#index++;
    return true;
  }

  /** Moves past a byte-order mark, which files joined with `cat` have in the middle. */
  skipByteOrderMark(): void {
    if (this.hasMore() && this.take("\xef") && !(this.take("\xbb") && this.take("\xbf")))
      this.#fail("a value");
  }

  skipValue(depth = 0): void {
    if (this.take('"')) this.#skipString();
    else if (this.take("{")) this.#skipMembers("}", depth + 1);
    else if (this.take("[")) this.#skipMembers("]", depth + 1);
    else this.#skipWord();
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
      const window = this.#window;
      let index = this.#index;
      for (; index < window.length; index++) {
        const byte = window[index] as number;
        if (byte === QUOTE || byte === BACKSLASH || byte < 0x20) break;
      }
      this.#index = index;
      if (this.offset - start > LIMITS.recordBytes) {
        throw new ScanError(
          `a string is longer than ${formatLimit(LIMITS.recordBytes)}, which is the limit`,
          start,
        );
      }
      const byte = this.#peek();
      if (byte < 0x20) this.#fail('the `"` that ends the string');
      this.#index++;
      if (byte === QUOTE) return;
      if (byte === BACKSLASH) this.#skipEscape();
    }
  }

  #skipEscape(): void {
    const isUnicode = this.#peek() === 0x75;
    if (!isUnicode && !ESCAPES.has(this.#peek())) this.#fail("an escape such as `\\n` or `\\\\`");
    this.#index++;
    for (let digits = 0; isUnicode && digits < 4; digits++) {
      if (!HEX_DIGITS.has(this.#peek())) this.#fail("four hex digits after `\\u`");
      this.#index++;
    }
  }

  #skipWord(): void {
    const start = this.offset;
    let word = "";
    while (word.length < MAX_WORD && WORD_CHARACTERS.has(this.#peek())) {
      word += String.fromCharCode(this.#peek());
      this.#index++;
    }
    if (WORD.test(word) || NOT_FINITE.test(word)) return;
    if (word === "" || this.#peek() === END) this.#fail("a value");
    throw new ScanError(`not valid JSON: expected a value, found \`${word.slice(0, 20)}\``, start);
  }

  #peek(): number {
    if (this.#index >= this.#window.length) {
      this.#windowAt = this.offset;
      this.#index = 0;
      this.#window = this.#source.read(this.#windowAt, Math.min(WINDOW_BYTES, this.#limit - this.#windowAt));
    }
    return this.#window[this.#index] ?? END;
  }

  #fail(expected: string): never {
    const byte = this.#peek();
    if (byte === END) throw new ScanError("the JSON is cut off at the end of the file", this.offset, true);
    throw new ScanError(`not valid JSON: expected ${expected}, found ${describeByte(byte)}`, this.offset);
  }
}

function describeByte(byte: number): string {
  if (byte === 0x0a || byte === 0x0d) return "the end of the line";
  const isPrintable = byte >= 0x20 && byte < 0x7f;
  return isPrintable
    ? `\`${String.fromCharCode(byte)}\``
    : `the byte 0x${byte.toString(16).padStart(2, "0")}`;
}

function codesOf(characters: string): Set<number> {
  return new Set(Buffer.from(characters));
}
