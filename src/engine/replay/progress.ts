import type { Allowance } from "../../base/divergence.ts";
import type { Step } from "../run.ts";
import { Folders } from "./folders.ts";
import type { LoadedTape, RecordedStep } from "./loaded-tape.ts";
import type { Mismatch } from "./mismatch.ts";
import type { Cut, Mode } from "./modes.ts";
import type { OtherKey } from "./other-key.ts";

/** How many of the coming steps are considered when saying which one a call should have been. */
const MAX_EXPECTED = 16;

/** How far a program has come through a tape. */
export class Progress {
  readonly tape: LoadedTape;
  readonly mode: Mode;
  /** Starts as the mode's. A fork at divergence moves it. */
  readonly cut: Cut;
  /** Recorded steps that the program has asked for. */
  readonly claims = new Map<RecordedStep, Step>();
  /** Tools that run again, so that the steps inside them are asked for one by one. */
  readonly entered = new Set<RecordedStep>();
  /** Requests that the program need not make. */
  readonly optional = new Set<RecordedStep>();
  /** Whether the run has gone past its cut. */
  hasLeftTape = false;
  /** Once this is set, nothing more is served and nothing more goes live. */
  stoppedBy: Mismatch | undefined;
  /** Set once the program has a key that is not the recorded one. */
  otherKey: OtherKey | undefined;

  readonly folders: Folders;
  /** The differences that were let pass, by their message. */
  readonly allowed = new Map<string, Allowance>();

  readonly #recorded = new WeakMap<Step, RecordedStep>();
  readonly #steps: RecordedStep[];
  /** No step before this index of `#steps` can still be expected. */
  #firstUnsettled = 0;

  constructor(tape: LoadedTape, mode: Mode, folders: readonly string[]) {
    this.folders = new Folders(tape.tape.header.process?.folders, folders);
    this.tape = tape;
    this.mode = mode;
    this.cut = { ...mode.cut };
    this.#steps = [...tape.steps.values()];
  }

  get isLive(): boolean {
    return this.hasLeftTape && !this.stoppedBy;
  }

  allow(allowance: Allowance): void {
    if (!this.allowed.has(allowance.message)) this.allowed.set(allowance.message, allowance);
  }

  claim(recorded: RecordedStep, step: Step): void {
    this.claims.set(recorded, step);
    this.#recorded.set(step, recorded);
  }

  /** The recorded step that `step` was matched with. */
  recordedOf(step: Step | undefined): RecordedStep | undefined {
    return step && this.#recorded.get(step);
  }

  isBeforeCut(step: RecordedStep): boolean {
    return step.position < this.cut.position;
  }

  /** Whether the code inside `tool` runs. Code outside all tools always does. */
  isRunning(tool: RecordedStep | undefined): boolean {
    return !tool || this.entered.has(tool);
  }

  /** The next steps before the cut that the program has yet to ask for. */
  stillExpected(): RecordedStep[] {
    while (this.#isSettled(this.#steps[this.#firstUnsettled])) this.#firstUnsettled++;
    const expected: RecordedStep[] = [];
    for (let index = this.#firstUnsettled; expected.length < MAX_EXPECTED; index++) {
      const step = this.#steps[index];
      if (!step || !this.isBeforeCut(step)) break;
      if (this.isRunning(step.parent) && !this.claims.has(step) && !this.optional.has(step))
        expected.push(step);
    }
    return expected;
  }

  /** The steps that the program could have asked for just now, in `tool`. */
  candidates(tool: Step | undefined): RecordedStep[] {
    const parent = this.recordedOf(tool);
    const pool = this.mode.isOrdered ? this.stillExpected() : this.#steps;
    const siblings = pool.filter((step) => step.parent === parent);
    // A step that began after the first of these had a result could not have come yet.
    const firstResult = this.mode.isOrdered ? siblings[0]?.firstResult : undefined;
    return siblings.filter(({ position }) => !firstResult || position < firstResult.position);
  }

  /** Whether a call that matches nothing is simply new work after the cut. */
  isAtCut(): boolean {
    return this.mode.mayGoLive && (this.isLive || this.stillExpected().length === 0);
  }

  /** The number that the first step which is not served gets, if the run leaves the tape now. */
  firstUnserved(): number {
    return this.cut.step ?? this.stillExpected()[0]?.start.n ?? this.tape.steps.size + 1;
  }

  /** Moves the cut to the first step that the program has not asked for. */
  cutHere(): void {
    this.cut.step = this.firstUnserved();
    this.cut.position = this.stillExpected()[0]?.position ?? this.cut.position;
  }

  /** Whether a step was asked for, or is inside a tool that was not entered. Its parent must be settled. */
  #isSettled(step: RecordedStep | undefined): boolean {
    if (!step) return false;
    if (this.claims.has(step) || this.optional.has(step)) return true;
    const { parent } = step;
    // A tool that has not begun may still be entered.
    return parent !== undefined && !this.entered.has(parent) && this.claims.get(parent)?.n !== 0;
  }
}
