import { CSI, ESC, replaceSequences, splitUnfinished, topicOf } from "../../tape/escapes.ts";

const PRIVATE_MODES = new RegExp(`^${CSI}\\?([\\d;]+)([hl])$`);
/** Modes in which a terminal sends input by itself, or sends keys in another form: mouse, focus, theme and size. */
const INPUT_MODE = /^(9|100[0-6]|101[56]|2031|2048)$/;
const KEYBOARD_PROTOCOL = new RegExp(`^${CSI}(?:[<>=][\\d;]*u|>4(?:;\\d*)?m)$`);
/** What a shell expects of the modes that a stopped program may leave behind. */
const USUAL: Record<string, "h" | "l"> = {
  7: "h",
  25: "h",
  1: "l",
  47: "l",
  1047: "l",
  1049: "l",
  2004: "l",
  2026: "l",
};

/**
 * Stands between a replayed program and the user's terminal, which must not be made to send anything: nobody reads
 * it, so it would reach the shell. Text is Latin-1 here, so that bytes pass unchanged.
 */
export class OutputFilter {
  readonly #onQuery: (topic: string) => void;
  readonly #modes = new Map<string, string>();
  #withheld = "";
  #unfinished = "";

  constructor(onQuery: (topic: string) => void) {
    this.#onQuery = onQuery;
  }

  /** Returns what may be shown. */
  push(output: string): string {
    const [whole, unfinished] = splitUnfinished(this.#unfinished + output);
    this.#unfinished = unfinished;
    return replaceSequences(whole, (sequence) => this.#filter(sequence));
  }

  /** The output that puts the terminal in the state that the program expects, for a person to take over. */
  handOver(): string {
    return this.#withheld + this.#unfinished;
  }

  /** The output that gives the terminal back to the shell, for a program that did not get to do so. */
  reset(): string {
    const changed = [...this.#modes].filter(([mode, state]) => (USUAL[mode] ?? state) !== state);
    const modes = changed.map(([mode]) => `${ESC}[?${mode}${USUAL[mode]}`).join("");
    // Resetting the scrolling region moves the cursor, so that is saved around it.
    return `${modes}${ESC}7${ESC}[r${ESC}8${ESC}[0m\n`;
  }

  #filter(sequence: string): string {
    const topic = topicOf(sequence, "query");
    if (topic) this.#onQuery(topic);
    if (topic) return "";
    if (KEYBOARD_PROTOCOL.test(sequence)) return this.#withhold(sequence);
    const [, modes, state = ""] = PRIVATE_MODES.exec(sequence) ?? [];
    if (modes === undefined) return sequence;
    const filtered = modes.split(";").map((mode) => {
      const alone = `${ESC}[?${mode}${state}`;
      this.#modes.set(mode, state);
      return INPUT_MODE.test(mode) ? this.#withhold(alone) : alone;
    });
    return filtered.join("");
  }

  #withhold(sequence: string): string {
    this.#withheld += sequence;
    return "";
  }
}
