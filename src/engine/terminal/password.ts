import { isDistinctive, type Secrets } from "../../redaction/secrets.ts";
import { replaceSequences, withoutAnswers } from "../../tape/escapes.ts";
import type { TypingMode } from "../../tape/events.ts";
import { asLines, PASSWORD_PROMPT } from "./lines.ts";
import { ERASE } from "./typed-secrets.ts";

/** Typed in place of a password that is too plain to get a placeholder. */
const STAND_IN = "********";
const ERASE_LINE = "\x15";
const ENDS_LINE = /[\r\n]$/;
/** The end of the output, which holds the line that is being typed on. */
const KEPT_OUTPUT = 2000;

/**
 * Holds back the keys of a password until its line ends. It then becomes a secret, which is removed wherever it turns up.
 * A password is what is typed with the echo off, or as raw keys at a prompt that asks for one and does not show it.
 */
export class PasswordKeys {
  readonly #secrets: Secrets;
  #password = "";
  #output = "";
  #isAtLineStart = true;
  /** Set while raw keys answer a prompt for a password. */
  #prompt: string | undefined;

  constructor(secrets: Secrets) {
    this.#secrets = secrets;
  }

  get isHoldingKeys(): boolean {
    return this.#password !== "";
  }

  /** Give it all that the terminal shows, whether or not that is recorded. */
  shown(output: string | Uint8Array): void {
    const end = output.slice(-KEPT_OUTPUT);
    this.#output = (this.#output + (typeof end === "string" ? end : Buffer.from(end))).slice(-KEPT_OUTPUT);
  }

  /** Returns the input to record. */
  typed(input: Buffer, mode: TypingMode): { bytes: Buffer; mode: TypingMode } {
    const keys = withoutAnswers(input.toString());
    if (keys === "") return { bytes: input, mode };
    if (mode === "raw" && this.#isAtLineStart) {
      const line = this.#currentLine;
      this.#prompt = PASSWORD_PROMPT.test(line) ? line : undefined;
    }
    this.#isAtLineStart = ENDS_LINE.test(keys);
    if (mode !== "hidden" && this.#prompt === undefined) return { bytes: input, mode };

    const wasShown = this.#isShown;
    let kept = "";
    for (const key of replaceSequences(keys, () => "")) {
      if (key === ERASE) this.#password = this.#password.replace(/.$/su, "");
      else if (key === ERASE_LINE) this.#password = "";
      else if (key >= " ") this.#password += key;
      else kept += this.#end(wasShown) + key;
    }
    return { bytes: Buffer.from(kept), mode: wasShown ? mode : "hidden" };
  }

  get #currentLine(): string {
    return asLines(this.#output.slice(this.#output.lastIndexOf("\n") + 1));
  }

  get #isShown(): boolean {
    if (this.#prompt === undefined || !this.isHoldingKeys) return false;
    return this.#currentLine.slice(this.#prompt.trimEnd().length).includes(this.#password);
  }

  #end(wasShown: boolean): string {
    const password = this.#password;
    [this.#password, this.#prompt] = ["", undefined];
    if (wasShown) return password;
    if (!isDistinctive(password)) return password && STAND_IN;
    this.#secrets.learn("typed-password", password);
    return password;
  }
}
