import { stripVTControlCharacters } from "node:util";
import type { Allowance } from "../../base/divergence.ts";
import { differsOnlyInSecrets, learnFromRecording } from "../../redaction/comparison.ts";
import { comparablePlaceholders } from "../../redaction/placeholders.ts";
import type { StdinEvent, TerminalEvent } from "../../tape/events.ts";
import type { Run, Step } from "../run.ts";
import { asLines } from "../terminal/lines.ts";
import type { Look } from "../terminal/terminal.ts";
import { describeStep, type RecordedStep } from "./loaded-tape.ts";
import { differentStdout, type Mismatch } from "./mismatch.ts";
import { blamedOnKey } from "./other-key.ts";
import type { Progress } from "./progress.ts";
import type { Restorer } from "./restorer.ts";
import type { Action, Wait } from "./scheduler.ts";
import { hasStepsUnderWay, type Keyboard, recutInput, Typing } from "./typing.ts";
import type { Volatile } from "./volatile/volatile.ts";

/** The program's standard input. */
export interface Input {
  isListening(): boolean;
  push(bytes: Buffer | null): void;
  /** The tape has no more input, so the real one may be read. */
  release(): void;
  /** Given where it is a terminal. */
  keyboard?: Keyboard | undefined;
}

/** How long a program may idle after its last key, beside twice the time that it then took to end. */
const EXIT_MS = 5000;
const EXIT_CHECK_MS = 100;

const SCREEN: Allowance = {
  reason: "not_compared",
  step: null,
  message: "what the program printed is not compared, since it drew a screen",
};

/** A frame of a printed error. Any edit moves its line numbers, and a served result has other callers. */
const STACK_FRAME =
  /\n {4,}(?:at (?:.* \()?(?:file:|node:|\/|[A-Z]:\\).*:\d+:\d+\)?|at .*(?:<anonymous>\)?|\(index \d+\))|\.\.\. \d+ lines matching cause stack trace \.\.\.)/g;

/** Feeds a process its recorded input, and compares its output with the recording. */
export class StdioReplay {
  /** False once a fork has used up the recorded input. */
  servesInput = true;
  /** Tells the replay that the program has started to listen for input. */
  readonly notify: () => void;

  readonly #run: Run;
  readonly #progress: Progress;
  readonly #restorer: Restorer;
  readonly #volatile: Volatile;
  readonly #stop: (mismatch: Mismatch) => void;
  readonly #terminals: TerminalEvent[];
  readonly #typing: Typing;
  /** By the number of the recorded command that has it. The process's own has none. */
  readonly #inputs = new Map<number | undefined, Input>();
  /** Last first. */
  readonly #recordedInput: Buffer[];
  readonly #printed: Buffer[] = [];
  /** What commands that ran again had printed to the program's stdout, and what they printed now. */
  readonly #ofCommands: { recorded: Buffer[]; actual: Buffer[] } = { recorded: [], actual: [] };
  #printsDue = 0;

  constructor(
    run: Run,
    progress: Progress,
    restorer: Restorer,
    volatile: Volatile,
    { notify, stop }: { notify(): void; stop(mismatch: Mismatch): void },
  ) {
    const input = recutInput(progress.tape.eventsOfType("stdin"), restorer.bytes);
    this.#run = run;
    this.#progress = progress;
    this.#restorer = restorer;
    this.#volatile = volatile;
    this.notify = notify;
    this.#recordedInput = input.toReversed();
    this.#stop = stop;
    this.#terminals = progress.tape.eventsOfType("terminal");
    this.#typing = new Typing(run, progress, input, notify);
  }

  /** Whether the input of this command, or without one of the process, still comes from the tape. */
  serves(command: Step | undefined): boolean {
    return this.servesInput && (!command || this.#progress.recordedOf(command) !== undefined);
  }

  /** How the recorded terminal first looked to this command, or to the process. */
  terminalOf(command: Step | undefined): Look | undefined {
    const [first] = this.#terminalEvents(this.#progress.recordedOf(command)?.start.n);
    if (!first) return undefined;
    const { type: _type, t: _recordedAt, step: _step, ...look } = first;
    return look;
  }

  attach(input: Input, command: Step | undefined): void {
    const { keyboard } = input;
    this.#inputs.set(this.#progress.recordedOf(command)?.start.n, input);
    if (!this.servesInput) return input.release();
    keyboard?.terminal.intercept((topic) => this.#typing.answer(topic, keyboard));
    this.notify();
  }

  /** Stops a replay whose input cannot be given. */
  refuse(message: string): void {
    this.#stop({ step: null, reason: "uncaptured", message, advice: { type: "record again" } });
  }

  printed(bytes: Buffer): void {
    this.#printed.push(bytes);
    this.notify();
  }

  printedUnseen(): void {
    const message =
      "what the program printed is not compared, since it was recorded with only its output on a terminal";
    this.#progress.allow({ reason: "not_compared", step: null, message });
  }

  /** A command that ran again has ended. `printed` is `undefined` where either run gave it a terminal or one stream for both outputs. */
  commandPrinted(step: RecordedStep, printed: Buffer | undefined): void {
    if (!printed || this.#terminalEvents(step.start.n).some(({ screen }) => screen)) {
      const message = `what ${describeStep(step)} printed is not compared, since it drew a screen, went to a terminal or was mixed with stderr`;
      return this.#progress.allow({ reason: "not_compared", step: step.start.n, message });
    }
    const recorded = step.chunks.filter(({ fd }) => fd === 1).map(this.#restorer.bytes);
    this.#ofCommands.recorded.push(Buffer.concat(recorded));
    this.#ofCommands.actual.push(printed);
  }

  /** The tape has one more print. Returns a test of whether the program has caught up with it. */
  expectOutput(): () => boolean {
    const due = ++this.#printsDue;
    return () => this.#printed.length >= due;
  }

  /** Compares both sides redacted alike, and without colour codes or stack frames. */
  compareOutput(): Mismatch | undefined {
    const { tape, folders } = this.#progress;
    const terminal = this.#terminalEvents(undefined);
    if (terminal.some(({ screen }) => screen)) return void this.#progress.allow(SCREEN);
    const wasOnTerminal = terminal.some(({ stdinIsTty, stdoutIsTty }) => stdinIsTty && stdoutIsTty);
    const asText = wasOnTerminal ? asLines : stripVTControlCharacters;
    const comparable = (chunks: Buffer[]) => {
      const plain = asText(Buffer.concat(chunks).toString()).replace(STACK_FRAME, "");
      return folders.comparable(comparablePlaceholders(this.#run.scrubber.redact(plain)));
    };
    const own = tape.eventsOfType("stdout").map(this.#restorer.bytes);
    const before = comparable([...this.#ofCommands.recorded, ...own]);
    const printed = [...this.#ofCommands.actual, ...this.#printed];
    const both = () => this.#volatile.comparableStdout(before, comparable(printed));
    const [recorded, actual] = both();
    // A process that was killed may have printed more than it recorded.
    const isSame = tape.wasKilled ? actual.startsWith(recorded) : actual === recorded;
    const { scrubber } = this.#run;
    if (isSame || differsOnlyInSecrets(recorded, actual, scrubber, { isPrefix: tape.wasKilled }))
      return undefined;
    learnFromRecording(recorded, actual, scrubber);
    return blamedOnKey(differentStdout(...both()), this.#progress.otherKey);
  }

  inputAction(event: StdinEvent): Action {
    const { t, end, mode, step = null } = event;
    const bytes = this.#recordedInput.pop();
    const input = () => this.#inputOf(event);
    if (mode === "hidden" && !this.#progress.mode.mayGoLive) {
      const message = "a password is not on the tape, so a stand-in was typed";
      this.#progress.allow({ reason: "not_compared", step, message });
    }
    if (!bytes?.length && !end) return { t };
    if (bytes && mode) return this.#typing.actionFor(event, bytes, () => input()?.keyboard);
    const run = () => {
      if (bytes?.length) input()?.push(bytes);
      if (end) input()?.push(null);
    };
    const isListening = () => input()?.isListening() === true;
    const wait: Wait = {
      isOver: isListening,
      timeout: end ? "short" : "long",
      keepsAlive: false,
      onTimeout: run,
    };
    if (!this.#progress.mode.isOrdered) {
      // Without a recorded order, input comes when a person would type it: once the agent has answered.
      wait.isOver = () => isListening() && !hasStepsUnderWay(this.#run);
      wait.onTimeout = () => "keep waiting";
    }
    return { t, wait, run, wakesProgram: true };
  }

  resizeAction({ t, step, columns, rows, screen }: TerminalEvent): Action | undefined {
    if (screen || !columns || !rows || t === this.#terminalEvents(step)[0]?.t) return undefined;
    return { t, run: () => this.#inputs.get(step)?.keyboard?.resize(columns, rows), wakesProgram: true };
  }

  skipInput(): void {
    this.#recordedInput.pop();
  }

  endOfTape(): void {
    this.servesInput = !this.#progress.mode.mayGoLive;
    if (this.servesInput) this.#expectExit();
    else for (const input of this.#inputs.values()) input.release();
  }

  /** A program that waits for more keys than the tape has would wait for good. */
  #expectExit(): void {
    const { tape } = this.#progress;
    const lastKey = tape.eventsOfType("stdin").findLast(({ mode }) => mode);
    if (!lastKey) return;
    const message = "Every recorded key was typed, but the program did not end";
    let left = EXIT_MS + 2 * ((tape.end?.t ?? lastKey.t) - lastKey.t);
    const check = () => {
      const isBusy = hasStepsUnderWay(this.#run) || this.#inputOf(lastKey)?.keyboard?.isBusy();
      left -= isBusy ? EXIT_CHECK_MS / 10 : EXIT_CHECK_MS;
      if (left > 0) this.#run.options.clock.after(EXIT_CHECK_MS, check, { keepsAlive: false });
      else this.#stop({ step: null, reason: "missing", message, advice: { type: "record again" } });
    };
    check();
  }

  /** Input that a tool read came from the process's own. */
  #inputOf({ step }: StdinEvent): Input | undefined {
    return this.#inputs.get(step) ?? this.#inputs.get(undefined);
  }

  #terminalEvents(step: number | undefined): TerminalEvent[] {
    return this.#terminals.filter((event) => event.step === step);
  }
}
