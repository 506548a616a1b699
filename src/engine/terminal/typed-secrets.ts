import type { Secrets } from "../../redaction/secrets.ts";
import { ESC, SEQUENCE } from "../../tape/escapes.ts";

const KEYS = new RegExp(`${SEQUENCE}|[^]`, "g");
export const ERASE = "\x7f";
/** No secret that a person types is longer. */
const MAX_KEPT = 4096;

/**
 * A secret that is typed may not be in the input as it is: a mistake was erased, or the terminal sent something
 * between two keys. The keys that spelled it then become a secret of their own, which is removed from the tape.
 */
export class TypedSecrets {
  readonly #secrets: Secrets;
  #input = "";
  /** The line as the program has it, and where in `#input` each of its characters came. */
  #line = "";
  #offsets: number[] = [];

  constructor(secrets: Secrets) {
    this.#secrets = secrets;
  }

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
    for (const { start, end } of this.#secrets.find(this.#line)) {
      const keys = this.#input.slice(this.#offsets[start], Number(this.#offsets[end - 1]) + 1);
      if (keys.length > end - start) this.#secrets.learn("typed-secret", keys);
    }
    if (input.endsWith("\r") || this.#line.length > MAX_KEPT)
      [this.#input, this.#line, this.#offsets] = ["", "", []];
  }
}
