import { CSI, ESC, SEQUENCE, splitUnfinished } from "../../tape/escapes.ts";

const TOKENS = new RegExp(`${SEQUENCE}|[^]`, "gu");
const WITHIN_LINE = new RegExp(`^${CSI}(\\d*)([CDGJKP@])$`);
/** Moves the cursor up or to a row, sets a scrolling region, or opens the alternate screen. */
const LEAVES_LINE = new RegExp(`^(?:${CSI}(?:[\\d;]*[AFHdfr]|\\?(?:47|104[79])h)|${ESC}M)$`);
const CONTROL = /^[^\P{Cc}\t]/u;
const MAX_MOVE = 1000;
const PASSWORD = String.raw`\bpass(?:word|phrase|code)\b(?!.{0,80}y/n)[^?]{0,200}`;
/** A line that asks for a password: it ends in a colon, or begins with a question mark as Inquirer's prompts do. */
export const PASSWORD_PROMPT = new RegExp(
  String.raw`(?:(?:${PASSWORD}|\b(?:pin|secret|token|api.?key) ?)[:›]\s*|^\? .{0,80}${PASSWORD})$`,
  "i",
);
/** What a prompt shows for the keys of a password. A replay types a stand-in of another length. */
const MASK = /([*•●▪])\1+/u;

/**
 * Turns a terminal's output into the lines that stay on it. So a spinner leaves nothing, and a line that was redrawn
 * for each key is seen once and whole, with any secret in it.
 */
export class Lines {
  /** The program has left its current line, so these lines are not what it showed. */
  isScreen = false;
  #cells: string[] = [];
  #column = 0;
  #unfinished = "";

  /** Returns the lines that `output` ends, each with its line feed. */
  push(output: string): string[] {
    const [whole, unfinished] = splitUnfinished(this.#unfinished + output);
    const lines: string[] = [];
    this.#unfinished = unfinished;
    for (const [token] of whole.matchAll(TOKENS)) {
      if (token === "\n") lines.push(`${this.flush()}\n`);
      else if (token === "\r") this.#column = 0;
      else if (token === "\b") this.#move(-1);
      else if (token.startsWith(ESC)) this.#apply(token);
      else if (!CONTROL.test(token)) this.#cells[this.#column++] = token;
    }
    return lines;
  }

  /** Ends the current line, and returns it. */
  flush(): string {
    this.#column = 0;
    const line = Array.from(this.#cells.splice(0), (cell) => cell ?? " ").join("");
    const at = line.search(MASK);
    return at >= 0 && PASSWORD_PROMPT.test(line.slice(0, at)) ? line.replace(MASK, "$1") : line;
  }

  #apply(sequence: string): void {
    this.isScreen ||= LEAVES_LINE.test(sequence);
    const [, parameter, command] = WITHIN_LINE.exec(sequence) ?? [];
    const count = Math.min(Number(parameter) || 1, MAX_MOVE);
    switch (command) {
      case "C":
        return this.#move(count);
      case "D":
        return this.#move(-count);
      case "G":
        return this.#move(count - 1 - this.#column);
      case "P":
        return void this.#cells.splice(this.#column, count);
      case "@":
        return void this.#cells.splice(this.#column, 0, ..." ".repeat(count));
      case "J":
      case "K":
        if (parameter === "1") this.#cells.fill(" ", 0, this.#column + 1);
        else this.#cells.splice(parameter === "2" ? 0 : this.#column);
    }
  }

  #move(columns: number): void {
    this.#column = Math.max(0, this.#column + columns);
  }
}

export function asLines(output: string): string {
  const lines = new Lines();
  return lines.push(output).join("") + lines.flush();
}
