import { readFileSync } from "node:fs";
import { constants } from "node:os";
import { attempt } from "../../base/attempt.ts";
import type { Output } from "../../engine/boundary.ts";
import type { CommandExit } from "../../engine/kinds/process.ts";
import type { StdioReplay } from "../../engine/replay/stdio.ts";
import { hasStepsUnderWay } from "../../engine/replay/typing.ts";
import type { Scope } from "../../engine/run.ts";
import { PasswordKeys } from "../../engine/terminal/password.ts";
import { type Look, restoreVariables, Terminal } from "../../engine/terminal/terminal.ts";
import { beforeExitAtOnce } from "../../node/process/exit.ts";
import type { Relay, Start } from "../../node/process/family.ts";
import { READER_VARIABLE } from "../../node/process/stdin.ts";
import { settingsOf } from "../../node/process/terminal-mode.ts";
import { unobserved } from "../../node/scope.ts";
import type { TypingMode } from "../../tape/events.ts";
import { childrenOf, isRunning, processTree, signalAll } from "../program/process-tree.ts";
import { Echo } from "./echo.ts";
import { Pty, SUSPENDED } from "./pty.ts";
import { hasKeyboard, show, UserKeyboard, windowSize } from "./user-terminal.ts";

export interface TerminalOptions {
  /** The scope of the program's steps. */
  scope: Scope;
  look: Look;
  /** Put first among the program's arguments. */
  extraArguments: string[];
  /** Given where the keys come from a tape first. */
  replay: StdioReplay | undefined;
  /** A file in which a Node process below says that it records the keys itself. */
  readerFile: string | undefined;
}

const INTERRUPT = "\x03";
const ENDS_LINE = ["\r", "\n", INTERRUPT, "\x04"];
const END_OF_INPUT = Buffer.from("\x04");
/** A fork that has no keyboard is given the end of input once its program has done nothing for this long. */
const UNATTENDED_MS = 3000;

/** Runs a program that is not Node on a pseudo-terminal, whose keys come from a person, or from a tape and then a person. */
export class TerminalRelay implements Relay {
  readonly #options: TerminalOptions;
  readonly #pty: Pty;
  readonly #terminal: Terminal;
  readonly #password: PasswordKeys;
  readonly #echo = new Echo();
  readonly #lines: string[] = [];
  readonly #screen: NodeJS.WriteStream;
  /** What undoes the use of the user's keyboard or input. */
  #stopReading: (() => void) | undefined;
  #keyboard: UserKeyboard | undefined;
  #shell: number | undefined;
  #lastSignal: NodeJS.Signals | undefined;
  #isClosed = false;

  /** Call it outside any recorded scope. Throws where there is no pseudo-terminal. */
  constructor(options: TerminalOptions) {
    const { scope, look } = options;
    this.#options = options;
    this.#pty = new Pty(look.columns ?? 0, look.rows ?? 0, (bytes) => this.#print(bytes));
    this.#password = new PasswordKeys(scope.run.scrubber.secrets);
    this.#terminal = new Terminal(scope.run, look, this.#password, scope.tool?.n);
    // A terminal that has gone away sends a signal, which ends the program.
    this.#screen = (look.stdoutIsTty ? process.stdout : process.stderr).on("error", () => {});
  }

  get hasStdout(): boolean {
    return this.#terminal.hasStdout;
  }

  get drewScreen(): boolean {
    return this.hasStdout && this.#terminal.isScreen;
  }

  prepare({ command, env, stdio }: Start): Start {
    const { look, replay, readerFile, extraArguments } = this.#options;
    const isTty = [true, look.stdoutIsTty, look.stderrIsTty];
    const own = { ...env, [READER_VARIABLE]: readerFile };
    if (replay) restoreVariables(own, look);
    return {
      command: this.#pty.wrap(command.toSpliced(1, 0, ...extraArguments)),
      env: own,
      stdio: this.#pty.withoutMaster(stdio.map((entry, fd) => (isTty[fd] ? this.#pty.fd : entry))),
      detached: true,
    };
  }

  started(pid: number | undefined): void {
    const { replay, scope } = this.#options;
    this.#shell = pid;
    beforeExitAtOnce.add(this.#abort);
    if (!replay) return this.#handOver();
    const keyboard = {
      terminal: this.#terminal,
      isListening: () => !this.#isClosed,
      accepts: (mode: TypingMode) => mode === "line" || [mode, "raw"].includes(settingsOf(this.#pty.fd).mode),
      isBusy: () => unobserved(() => processTree(pid).some(isRunning)),
      push: (keys: Buffer) => unobserved(() => this.#type(keys)),
      resize: (columns: number, rows: number) => this.#resize(columns, rows),
      askForLine: (onTyped: () => void) => unobserved(() => this.#askForLine(onTyped)),
    };
    const release = () => unobserved(() => this.#handOver());
    replay.attach({ isListening: keyboard.isListening, push() {}, release, keyboard }, scope.tool);
  }

  kill(signal: NodeJS.Signals): void {
    this.#lastSignal = signal;
    unobserved(() => {
      const [program = this.#shell] = childrenOf(this.#shell);
      if (program !== undefined) signalAll([program], signal);
    });
  }

  close(exit: CommandExit): CommandExit {
    unobserved(() => this.#pty.close());
    this.#isClosed = true;
    beforeExitAtOnce.delete(this.#abort);
    this.#stopReading?.();
    this.#lines.push(this.#terminal.lastLine());
    // The shell reports a signal as a code.
    const signal = this.#lastSignal;
    return signal && exit.code === 128 + constants.signals[signal] ? { code: null, signal } : exit;
  }

  output(): Output[] {
    const lines = this.drewScreen ? [] : this.#lines.filter(Boolean);
    return lines.map((text) => ({ type: "output", fd: 1, bytes: Buffer.from(text) }));
  }

  readonly #abort = (): void => {
    this.#stopReading?.();
    if (this.#screen.isTTY) show(Buffer.from(this.#terminal.reset()), this.#screen);
  };

  #handOver(): void {
    if (this.#isClosed || this.#stopReading) return;
    const missed = this.#terminal.handOver();
    if (!hasKeyboard()) return this.#endWhenIdle();
    show(missed, this.#screen);
    const onResize = () => {
      const { columns, rows } = windowSize();
      this.#resize(columns, rows);
    };
    const keyboard = new UserKeyboard({ onKeys: (keys) => this.#type(keys), onResize });
    this.#keyboard = keyboard;
    this.#stopReading = () => unobserved(() => keyboard.close());
    if (this.#options.replay) onResize();
  }

  #askForLine(onTyped: () => void): boolean {
    if (!hasKeyboard()) return false;
    const onKeys = (keys: Buffer) => {
      this.#type(keys);
      if (!ENDS_LINE.some((key) => keys.includes(key))) return;
      this.#stopReading?.();
      this.#stopReading = undefined;
      onTyped();
    };
    const keyboard = new UserKeyboard({ onKeys, onResize() {} });
    this.#stopReading = () => unobserved(() => keyboard.close());
    return true;
  }

  /** Nobody can type, so the program gets Ctrl-D when it has finished its turn, and is hung up on if it stays. */
  #endWhenIdle(): void {
    const { run } = this.#options.scope;
    let [deliveries, endings] = [-1, 0];
    const check = () => {
      const isBusy = hasStepsUnderWay(run) || processTree(this.#shell).some(isRunning);
      if (!isBusy && deliveries === run.deliveryCount) {
        if (++endings <= 2) this.#type(END_OF_INPUT);
        else this.kill("SIGHUP");
      }
      deliveries = run.deliveryCount;
      this.#stopReading = run.options.clock.after(UNATTENDED_MS, () => unobserved(check), {
        keepsAlive: false,
      });
    };
    check();
  }

  #resize(columns: number, rows: number): void {
    this.#terminal.resized(columns, rows);
    unobserved(() => this.#pty.resize(columns, rows));
  }

  #type(keys: Buffer): void {
    if (this.#isClosed) return;
    // The mode is read first, since the key that ends a password also ends that mode.
    const { mode, echoes, hasSignals } = settingsOf(this.#pty.fd);
    this.#pty.drain();
    if (echoes) this.#echo.expect(keys);
    if (!this.#hasNodeReader()) this.#terminal.typed(keys, mode);
    this.#pty.write(keys);
    // A launcher shares its child's Ctrl-C.
    if (this.#keyboard && this.#options.scope.tool && hasSignals && keys.includes(INTERRUPT))
      process.kill(0, "SIGINT");
  }

  #hasNodeReader(): boolean {
    const { readerFile } = this.#options;
    return (
      readerFile !== undefined &&
      attempt(() => process.kill(Number(readFileSync(readerFile, "utf8")) || Number.NaN, 0)) === true
    );
  }

  #print(bytes: Buffer): void {
    const at = bytes.indexOf(SUSPENDED);
    const output = at < 0 ? bytes : bytes.subarray(0, at);
    show(this.#terminal.filtered(output), this.#screen);
    this.#password.shown(output);
    this.#lines.push(this.#terminal.printed(this.#echo.without(output)).join(""));
    if (at < 0) return;
    this.#keyboard?.suspend();
    this.#pty.write(Buffer.from("\n"));
  }
}
