import type { Scrubber } from "../../redaction/scrubber.ts";
import { ESC, SEQUENCE } from "../../tape/escapes.ts";

const KEYS = new RegExp(`${SEQUENCE}|[^]`, "g");
export const ERASE = "\x7f";
/** The recorder holds a word back until it ends, and only what it has written is removed later. */
const ENDS_WORD = /[^\w\-./+=:<%]$/;
/** No secret that a person types takes more input. */
const MAX_KEPT = 65_536;

/**
 * A secret that is typed may not be in the input as it is: a mistake was erased, or the terminal sent something
 * between two keys. The keys that spelled it are then removed from the tape in its name.
 */
export class TypedSecrets {
  readonly #scrubber: Scrubber;
  #input = "";
  /** The line as the program has it, and where in `#input` each of its characters came. */
  #line = "";
  #offsets: number[] = [];

  constructor(scrubber: Scrubber) {
    this.#scrubber = scrubber;
  }

  /** Call it once `input` is recorded. */
  push(input: string): void {
    for (const { 0: key, index } of input.matchAll(KEYS)) {
      if (key === ERASE) {
        this.#line = this.#line.slice(0, -1);
        this.#offsets.pop();
      } else if (!key.startsWith(ESC)) {
        this.#line += key;
        this.#offsets.push(this.#input.length + index);
      }
    }
    this.#input += input;
    if (!ENDS_WORD.test(input)) return;
    const { secrets, redact } = this.#scrubber;
    const endsLine = /[\r\n]$/.test(input);
    // Redacting makes known the keys that are found by their shape, which a line shows only once it is whole.
    if (endsLine) redact(this.#line);
    for (const { start, end, replacement } of secrets.find(this.#line)) {
      const keys = this.#input.slice(this.#offsets[start], Number(this.#offsets[end - 1]) + 1);
      if (keys.length > end - start) secrets.addForm(replacement, keys);
    }
    if (endsLine || this.#input.length > MAX_KEPT) [this.#input, this.#line, this.#offsets] = ["", "", []];
  }
}
