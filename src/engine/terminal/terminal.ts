import { StringDecoder } from "node:string_decoder";
import { withoutAnswers } from "../../tape/escapes.ts";
import type { TerminalEvent, TypingMode, Untimed } from "../../tape/events.ts";
import type { Run } from "../run.ts";
import { Lines } from "./lines.ts";
import { OutputFilter } from "./output-filter.ts";
import type { PasswordKeys } from "./password.ts";
import { TypedSecrets } from "./typed-secrets.ts";

/** How a terminal looks to a program. */
export type Look = Omit<Untimed<TerminalEvent>, "type" | "step" | "screen">;

/** The variables by which a program chooses how to use its terminal. A replay gives them as they were recorded. */
const SETTINGS = ["TERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "COLORTERM", "COLUMNS", "LINES", "CI"];
/** These name a session of the user's, so a tape says only whether they were set. */
const SESSIONS = [
  "TMUX",
  "TMUX_PANE",
  "STY",
  "ZELLIJ",
  "KITTY_WINDOW_ID",
  "WEZTERM_PANE",
  "ITERM_SESSION_ID",
  "SSH_TTY",
];

/** A program's terminal, as its run sees it. It is the same for Node's own streams and for a pseudo-terminal. */
export class Terminal {
  /** How many pieces of output there have been. */
  outputCount = 0;

  readonly #run: Run;
  /** The command whose terminal it is, where that is not the process itself. */
  readonly #step: number | undefined;
  readonly #lines = new Lines();
  readonly #decoder = new StringDecoder();
  readonly #typedSecrets: TypedSecrets;
  readonly #password: PasswordKeys;
  #look: Look;
  #shown = { bytes: 0, deliveries: 0 };
  /** Set while the terminal's input comes from a tape. */
  #filter: OutputFilter | undefined;

  constructor(run: Run, look: Look, password: PasswordKeys, step?: number) {
    this.#run = run;
    this.#look = look;
    this.#step = step;
    this.#typedSecrets = new TypedSecrets(run.scrubber);
    this.#password = password;
    this.#write();
  }

  /** Whether the program's input is typed on it. */
  get isInteractive(): boolean {
    return this.#look.stdinIsTty;
  }

  get hasStdout(): boolean {
    return this.#look.stdoutIsTty;
  }

  get isIntercepted(): boolean {
    return this.#filter !== undefined;
  }

  get isScreen(): boolean {
    return this.#lines.isScreen;
  }

  /** How many bytes have been printed since the last key, and since the last result of a step. */
  get shownBytes(): number {
    return this.#shown.deliveries === this.#run.deliveryCount ? this.#shown.bytes : 0;
  }

  resized(columns: number, rows: number): void {
    if (columns === this.#look.columns && rows === this.#look.rows) return;
    this.#look = { ...this.#look, columns, rows };
    this.#write();
  }

  /** Records input. `step` is the tool that is reading. */
  typed(input: Buffer, terminalMode: TypingMode, step = this.#step): void {
    const { bytes, mode } = this.#password.typed(input, terminalMode);
    if (bytes.length > 0) this.#run.recorder?.stdin(bytes, step, { mode, shown: this.shownBytes });
    if (this.#run.recorder) this.#typedSecrets.push(bytes.toString());
    if (withoutAnswers(input.toString()) !== "") this.#shown.bytes = 0;
  }

  /** Notes output, and returns the lines that it ends. A screen has none. */
  printed(bytes: Buffer): string[] {
    this.outputCount++;
    this.#shown = { bytes: this.shownBytes + bytes.length, deliveries: this.#run.deliveryCount };
    if (this.isScreen) return [];
    const lines = this.#lines.push(this.#decoder.write(bytes));
    if (this.isScreen && this.hasStdout) this.#write({ screen: true });
    return this.isScreen ? [] : lines;
  }

  /** What the program left on its last line. */
  lastLine(): string {
    return this.isScreen || !this.hasStdout ? "" : this.#lines.flush();
  }

  /** From now on the program's queries go to `onQuery`, and not to the user's terminal. */
  intercept(onQuery: (topic: string) => void): void {
    this.#filter = new OutputFilter(onQuery);
  }

  /** The part of `output` that the user's terminal is given. */
  filtered(output: Buffer): Buffer {
    return this.#filter ? Buffer.from(this.#filter.push(output.toString("latin1")), "latin1") : output;
  }

  /** Stops intercepting, and returns the output that the user's terminal has missed. */
  handOver(): Buffer {
    const missed = this.#filter?.handOver() ?? "";
    this.#filter = undefined;
    return Buffer.from(missed, "latin1");
  }

  /** The output that restores the user's terminal after a replay that was stopped. */
  reset(): string {
    return this.#filter?.reset() ?? "";
  }

  #write(more?: { screen: true }): void {
    this.#run.recorder?.write({ type: "terminal", step: this.#step, ...this.#look, ...more });
  }
}

export function terminalVariables(env: NodeJS.ProcessEnv): Record<string, string> {
  const set = [...SETTINGS, ...SESSIONS].filter((name) => env[name] !== undefined);
  return Object.fromEntries(set.map((name) => [name, SESSIONS.includes(name) ? "1" : String(env[name])]));
}

/** Gives `env` the recorded variables, and removes those that the recording lacked. */
export function restoreVariables(env: NodeJS.ProcessEnv, { variables }: Look): void {
  if (!variables) return;
  for (const name of [...SETTINGS, ...SESSIONS]) {
    if (variables[name] === undefined) delete env[name];
    else env[name] = SESSIONS.includes(name) ? (env[name] ?? "1") : String(variables[name]);
  }
}
