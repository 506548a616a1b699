import { stripVTControlCharacters } from "node:util";
import { differsOnlyInSecrets, learnFromRecording } from "../../redaction/comparison.ts";
import { comparablePlaceholders } from "../../redaction/placeholders.ts";
import { recut } from "../../redaction/stream-scrubber.ts";
import type { StdinEvent, TerminalEvent } from "../../tape/events.ts";
import type { Run } from "../run.ts";
import { describeStep, type RecordedStep } from "./loaded-tape.ts";
import { differentStdout, type Mismatch } from "./mismatch.ts";
import { blamedOnKey } from "./other-key.ts";
import type { Progress } from "./progress.ts";
import type { Restorer } from "./restorer.ts";
import type { Action, Wait } from "./scheduler.ts";
import type { Volatile } from "./volatile/volatile.ts";

/** The program's standard input. */
export interface Input {
  isListening(): boolean;
  push(bytes: Buffer | null): void;
  /** The tape has no more input, so the real one may be read. */
  release(): void;
}

/** A frame of a printed error. Any edit moves its line numbers, and a served result has other callers. */
const STACK_FRAME =
  /\n {4,}(?:at (?:.* \()?(?:file:|node:|\/|[A-Z]:\\).*:\d+:\d+\)?|at .*(?:<anonymous>\)?|\(index \d+\))|\.\.\. \d+ lines matching cause stack trace \.\.\.)/g;

/** Feeds a process its recorded input, and compares its output with the recording. */
export class StdioReplay {
  input: Input | undefined;
  /** False once a fork has used up the recorded input. */
  servesInput = true;
  readonly terminal: TerminalEvent | undefined;
  /** Tells the replay that the program has started to listen for input. */
  readonly notify: () => void;

  readonly #run: Run;
  readonly #progress: Progress;
  readonly #restorer: Restorer;
  readonly #volatile: Volatile;
  /** Last first. */
  readonly #recordedInput: Buffer[];
  readonly #printed: Buffer[] = [];
  /** What commands that ran again had printed to the program's stdout, and what they printed now. */
  readonly #ofCommands: { recorded: Buffer[]; actual: Buffer[] } = { recorded: [], actual: [] };
  #printsDue = 0;

  constructor(run: Run, progress: Progress, restorer: Restorer, volatile: Volatile, notify: () => void) {
    this.#run = run;
    this.#progress = progress;
    this.#restorer = restorer;
    this.#volatile = volatile;
    this.notify = notify;
    this.#recordedInput = recut(progress.tape.eventsOfType("stdin"), restorer.bytes).reverse();
    this.terminal = progress.tape.eventsOfType("terminal")[0];
  }

  printed(bytes: Buffer): void {
    this.#printed.push(bytes);
    this.notify();
  }

  /** A command that ran again has ended. `printed` is `undefined` where either run gave it a terminal or one stream for both outputs. */
  commandPrinted(step: RecordedStep, printed: Buffer | undefined): void {
    if (!printed) {
      const message = `what ${describeStep(step)} printed is not compared, since it went to a terminal or was mixed with stderr`;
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
    const comparable = (chunks: Buffer[]) => {
      const plain = stripVTControlCharacters(Buffer.concat(chunks).toString()).replace(STACK_FRAME, "");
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

  inputAction({ t, end }: StdinEvent): Action {
    const bytes = this.#recordedInput.pop();
    const run = () => {
      if (bytes?.length) this.input?.push(bytes);
      if (end) this.input?.push(null);
    };
    const isListening = () => this.input?.isListening() === true;
    const wait: Wait = {
      isOver: isListening,
      timeout: end ? "short" : "long",
      keepsAlive: false,
      onTimeout: run,
    };
    if (!this.#progress.mode.isOrdered) {
      // Without a recorded order, input comes when a person would type it: once the agent has answered.
      wait.isOver = () => isListening() && [...this.#run.openSteps].every((step) => step.isIdle);
      wait.onTimeout = () => "keep waiting";
    }
    return { t, wait, run, wakesProgram: true };
  }

  skipInput(): void {
    this.#recordedInput.pop();
  }

  endOfTape(): void {
    this.servesInput = !this.#progress.mode.mayGoLive;
    if (!this.servesInput) this.input?.release();
  }
}
