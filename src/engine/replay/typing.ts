import { listIn } from "../../base/lists.ts";
import { SECRET_PLACEHOLDER } from "../../redaction/placeholders.ts";
import { recut } from "../../redaction/stream-scrubber.ts";
import { replaceSequences, topicOf } from "../../tape/escapes.ts";
import { type Bytes, isStepEvent, type StdinEvent, type TypingMode } from "../../tape/events.ts";
import type { Run } from "../run.ts";
import type { Terminal } from "../terminal/terminal.ts";
import type { Progress } from "./progress.ts";
import type { Action, Wait } from "./scheduler.ts";

/** A terminal that a replay types on. */
export interface Keyboard {
  terminal: Terminal;
  isListening(): boolean;
  /** Whether the terminal is set up for a key that was typed in `mode`. */
  accepts(mode: TypingMode): boolean;
  /** Whether the program is using the processor, where this thread would not notice that. */
  isBusy(): boolean;
  push(bytes: Buffer): void;
  resize(columns: number, rows: number): void;
  /** Lets a person type one line, and then calls back. False where there is nobody to ask. */
  askForLine?(onTyped: () => void): boolean;
}

/** Keys that come faster than this are taken for a paste. */
const TICK_MS = 12;
/** Enter that comes sooner after other keys is taken for part of a paste, and Escape for the start of a sequence. */
const SETTLE_MS = 200;
/** A person who paused for this long was waiting for the program. */
const PAUSE_MS = 1000;
/** How long a key waits at most for a program that keeps drawing, or that prints less than it did. */
const PATIENCE_MS = 3000;
/** As much as a program prints to update a hint or a timer, which a replay is too quick to show. */
const FEW_BYTES = 100;
const TEXT_KEYS = /^[\P{Cc}\x7f]+$/u;

/** Types recorded keys as soon as the program is ready for each, and answers its queries as its terminal did. */
export class Typing {
  readonly #run: Run;
  readonly #progress: Progress;
  readonly #notify: () => void;
  /** For each piece of input, the recorded time since the last key or step. */
  readonly #gaps = new Map<StdinEvent, number>();
  /** By topic, first to last. The last one is given again and again. */
  readonly #answers = new Map<string, string[]>();
  #answersGiven = 0;
  #answersDue = 0;
  #lastWasText = false;

  /** `input` is the content of the tape's `stdin` events. */
  constructor(run: Run, progress: Progress, input: readonly Buffer[], notify: () => void) {
    this.#run = run;
    this.#progress = progress;
    this.#notify = notify;
    let last = 0;
    for (const event of progress.tape.events) {
      if (event.type === "stdin") this.#gaps.set(event, event.t - last);
      if (event.type === "stdin" || isStepEvent(event)) last = event.t;
    }
    for (const [index, { mode }] of [...this.#gaps.keys()].entries()) {
      const { answers } = separate(mode && input[index]);
      for (const [topic, answer] of answers) listIn(this.#answers, topic).push(answer);
    }
  }

  /** How often a program asks depends on how often it draws, so answers follow the queries and not the tape's order. */
  answer(topic: string, keyboard: Keyboard): void {
    const answers = this.#answers.get(topic) ?? [];
    const answer = answers.length > 1 ? answers.shift() : answers[0];
    if (answer === undefined) return;
    this.#run.options.clock.nextTurn(() => {
      this.#answersGiven++;
      keyboard.push(Buffer.from(answer, "latin1"));
      this.#notify();
    });
  }

  /** `keyboard` is asked late, since a command's is made only when it starts. */
  actionFor(event: StdinEvent, input: Buffer, keyboard: () => Keyboard | undefined): Action {
    const { t } = event;
    const { keys, answers } = separate(input);
    this.#answersDue += answers.length;
    if (keys.length === 0) {
      const onTimeout = () => {
        this.#answersDue = this.#answersGiven;
      };
      const isOver = () => this.#answersGiven >= this.#answersDue;
      return { t, wait: { isOver, timeout: "short", keepsAlive: true, onTimeout } };
    }

    const isText = TEXT_KEYS.test(keys.toString());
    const isInWord = isText && this.#lastWasText && (this.#gaps.get(event) ?? 0) < PAUSE_MS;
    this.#lastWasText = isText;
    const isReady = this.#readiness(event, isInWord, keyboard);
    if (event.mode === "hidden" && this.#progress.mode.mayGoLive)
      return this.#passwordAction(t, keys, isReady, keyboard);
    const run = () => (event.mode === "hidden" ? typePassword(keyboard(), keys) : keyboard()?.push(keys));
    const wait: Wait = {
      isOver: isReady,
      timeout: "long",
      keepsAlive: false,
      onTimeout: this.#progress.mode.isOrdered ? run : () => "keep waiting",
    };
    return { t, wait, run, wakesProgram: true };
  }

  /** A run that goes live needs the real password, so the person is asked for it. */
  #passwordAction(
    t: number,
    standIn: Buffer,
    isReady: () => boolean,
    keyboard: () => Keyboard | undefined,
  ): Action {
    let state: "waiting" | "asking" | "typed" | "unattended" = "waiting";
    const onTyped = () => {
      state = "typed";
      this.#notify();
    };
    const isOver = () => {
      if (state === "waiting" && isReady())
        state = keyboard()?.askForLine?.(onTyped) ? "asking" : "unattended";
      return state === "typed" || state === "unattended";
    };
    const run = () => state !== "typed" && typePassword(keyboard(), standIn);
    const onTimeout = () => (state === "asking" ? "keep waiting" : run());
    return { t, wait: { isOver, timeout: "long", keepsAlive: false, onTimeout }, run, wakesProgram: true };
  }

  /**
   * The program is ready once it has printed about as much as it had, and has then been quiet. No wait is longer than
   * the person's was, so a key that interrupted the program does so again.
   */
  #readiness(event: StdinEvent, isInWord: boolean, keyboardOf: () => Keyboard | undefined): () => boolean {
    const { mode = "line", shown = 0 } = event;
    const { isOrdered } = this.#progress.mode;
    const gap = this.#gaps.get(event) ?? 0;
    const settle = isInWord ? 0 : Math.min(gap, isOrdered ? SETTLE_MS : PAUSE_MS);
    let [waited, quiet, isTicking, isReady] = [0, 0, false, false];

    const tick = (keyboard: Keyboard, outputCount: number) => {
      const isBusy = !isInWord && keyboard.isBusy();
      // Time counts for little while the program works, so that a slow machine does not use it up.
      waited += isBusy ? TICK_MS / 10 : TICK_MS;
      quiet = isBusy || keyboard.terminal.outputCount > outputCount ? 0 : quiet + TICK_MS;
      // Without a recorded order, a key comes when a person would type it: once the agent has answered.
      if (!isOrdered && hasStepsUnderWay(this.#run)) waited = quiet = 0;
      const lacking = shown - keyboard.terminal.shownBytes;
      const hasCaughtUp = isInWord ? lacking < Math.max(1, shown) : lacking <= shown / 10;
      const isNear = lacking <= Math.max(FEW_BYTES, shown / 2);
      const hasSettled =
        waited > 0 && (hasCaughtUp ? quiet >= settle : isNear && quiet >= PAUSE_MS / 2 && quiet >= settle);
      const isOverdue = waited > (isOrdered || isInWord ? Math.min(gap, PATIENCE_MS) : PATIENCE_MS);
      isReady = (hasSettled || isOverdue) && (isInWord || keyboard.accepts(mode));
      isTicking = false;
      this.#notify();
    };
    return () => {
      const keyboard = keyboardOf();
      if (!isReady && !isTicking && keyboard?.isListening()) {
        const { outputCount } = keyboard.terminal;
        isTicking = true;
        this.#run.options.clock.after(TICK_MS, () => tick(keyboard, outputCount), { keepsAlive: true });
      }
      return isReady;
    };
  }
}

/**
 * The content of each `stdin` event, cut where the program received it. What stands for a typed secret has another
 * length, so the keys that spelled it are made to end with it, and the Enter after them stays a key of its own.
 */
export function recutInput(events: readonly StdinEvent[], contentOf: (piece: Bytes) => Buffer): Buffer[] {
  const pieces = events.map((event) => ({ ...event }));
  for (const [index, { text = "", mode }] of events.entries()) {
    const last = mode && [...text.matchAll(SECRET_PLACEHOLDER)].at(-1);
    if (!last) continue;
    let rest = contentOf({ text: text.slice(0, last.index + last[0].length) }).length;
    for (let before = index - 1, piece = pieces[before]; piece?.held; piece = pieces[--before]) {
      piece.held = before === index - 1 ? rest : Math.min(piece.held, rest);
      rest += contentOf(piece).length;
    }
  }
  return recut(pieces, contentOf);
}

/** The tape holds a password with the key that ended it, which a program that reads raw keys expects by itself. */
function typePassword(keyboard: Keyboard | undefined, line: Buffer): void {
  if (line.length > 1) keyboard?.push(line.subarray(0, -1));
  keyboard?.push(line.subarray(-1));
}

/** A command that is waiting for input is open too, but is not work in progress. */
export function hasStepsUnderWay(run: Run): boolean {
  return [...run.openSteps].some((step) => !step.isIdle && !step.isCommand);
}

function separate(input: Buffer | undefined): { keys: Buffer; answers: [topic: string, answer: string][] } {
  const answers: [string, string][] = [];
  const keys = replaceSequences(input?.toString("latin1") ?? "", (sequence) => {
    const topic = topicOf(sequence, "answer");
    if (topic) answers.push([topic, sequence]);
    return topic ? "" : sequence;
  });
  return { keys: Buffer.from(keys, "latin1"), answers };
}
