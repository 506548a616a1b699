import type { StepSend } from "../../tape/events.ts";
import { isSignal } from "../kinds/process.ts";
import { ExpectedBody, ExpectedMessages, type ExpectedSends } from "./expected-sends.ts";
import { describeStep, type LoadedTape, type RecordedStep, reconnects, wasStreamed } from "./loaded-tape.ts";
import { changed, type Mismatch, missing } from "./mismatch.ts";
import type { Progress } from "./progress.ts";
import type { ServedStep, ServingContext } from "./served-step.ts";
import type { Volatile } from "./volatile/volatile.ts";

interface Options extends ServingContext {
  progress: Progress;
  ignoreFields: readonly string[];
  volatile: Volatile;
}

/** How far the timeline has come. */
interface Place {
  position(): number;
  isAtEnd(): boolean;
}

/** A command that ran on for longer than this would have been stopped by a signal, whatever the timing. */
const EXIT_RACE_MS = 500;

/** Compares what the program sends on served steps with the tape. */
export class SendChecker {
  readonly #options: Options;
  readonly #tape: LoadedTape;
  readonly #progress: Progress;
  readonly #place: Place;
  readonly #sends = new Map<ServedStep, ExpectedSends>();

  constructor(options: Options, place: Place) {
    this.#options = options;
    this.#tape = options.tape;
    this.#progress = options.progress;
    this.#place = place;
  }

  /** Takes what the program has sent so far, up to the first difference. */
  compare(served: ServedStep): Mismatch | undefined {
    const { step, recorded } = served;
    for (let outgoing = step.nextUnsent; outgoing && step.origin === "served"; outgoing = step.nextUnsent) {
      const sends = this.#sendsOf(served);
      // A message after the cut stays unsent until the timeline has served all that came before it.
      const { mayGoLive, cutsAtMismatch } = this.#progress.mode;
      if (sends.isExhausted && recorded.use === "one input" && this.#mayHaveMoreInput(recorded)) {
        step.takeUnsent();
        break;
      }
      if (sends.isExhausted && isSignal(outgoing) && this.#isAboutToExit(recorded)) {
        const message = `${describeStep(recorded)} was sent a signal just before its recorded exit`;
        this.#progress.allow({ reason: "volatile", step: recorded.start.n, message });
        step.takeUnsent(1);
        continue;
      }
      if (sends.isExhausted && mayGoLive && !cutsAtMismatch && !this.#place.isAtEnd()) break;
      const diff = sends.accept(outgoing);
      if (diff !== undefined) return changed(recorded, diff);
      step.takeUnsent(1);
      if (cutsAtMismatch && recorded.use === "one input") served.matchedInput.push(outgoing);
    }
    return undefined;
  }

  /** Whether the program has made this recorded send again. */
  hasReached(served: ServedStep, event: StepSend): boolean {
    return this.#sendsOf(served).hasReached(event);
  }

  /** The step is ending. Returns a diff if the last of what it sent differs. */
  finish(served: ServedStep): string | undefined {
    return this.#sends.get(served)?.finish();
  }

  /** The program has ended. Returns how what it sent differs from the tape, or falls short of it. */
  unmatched(steps: Iterable<ServedStep>): Mismatch | undefined {
    for (const served of steps) {
      const { step, recorded } = served;
      if (step.origin !== "served" || !this.#progress.isBeforeCut(recorded)) continue;
      // A step that the program aborted may still hold back the end of what it sent.
      const diff = this.finish(served);
      if (diff !== undefined) return changed(recorded, diff);
      if (!step.isOpen) continue;
      const isUnsent = (event: StepSend) => !this.hasReached(served, event);
      if (this.#progress.mode.endsAsRecorded && sendsIn(recorded).some(isUnsent)) return sentLess(recorded);
    }
    return this.#unmatchedBeforeAbort();
  }

  /** A step that the program aborts before its turn is never served, but what it had sent still counts. */
  #unmatchedBeforeAbort(): Mismatch | undefined {
    for (const [recorded, step] of this.#progress.claims) {
      if (step.origin || step.isOpen || !wasStreamed(recorded)) continue;
      const sends = this.#expectSends({ step, recorded });
      const diff =
        step
          .takeUnsent()
          .map((outgoing) => sends.accept(outgoing))
          .find(Boolean) ?? sends.finish();
      if (diff !== undefined) return changed(recorded, diff);
    }
    return undefined;
  }

  #sendsOf(served: ServedStep): ExpectedSends {
    const sends = this.#sends.get(served) ?? this.#expectSends(served);
    this.#sends.set(served, sends);
    return sends;
  }

  #expectSends({ step, recorded }: Pick<ServedStep, "step" | "recorded">): ExpectedSends {
    const { run, ignoreFields, volatile } = this.#options;
    const encoder = step.kind.upload?.encoder(step.call, run.scrubber);
    if (encoder) return new ExpectedBody(sendsIn(recorded), encoder, this.#tape.tape, run.scrubber);
    // A message from after the cut is not matched, so that it stays unsent and goes to the new connection.
    const { cut, mode } = this.#progress;
    const afterCut = new Set(
      mode.isOrdered && reconnects(recorded)
        ? this.#tape.events.slice(cut.position, recorded.lastPosition + 1)
        : [],
    );
    const events = sendsIn(recorded).filter((event) => !afterCut.has(event));
    const isExpected = ({ tool }: StepSend) =>
      this.#progress.isRunning(tool === undefined ? undefined : this.#tape.steps.get(tool));
    const rules = { scrubber: run.scrubber, ignoreFields, folders: this.#progress.folders, volatile };
    return new ExpectedMessages(recorded, events, rules, isExpected);
  }

  /** A command such as `head` ends before the program has written all its input. A live fork may also stop it. */
  #mayHaveMoreInput(recorded: RecordedStep): boolean {
    return this.#progress.isLive || !sendsIn(recorded).some(({ end }) => end);
  }

  /** Whether a command exits by itself before the program does anything more, so that stopping it is only a race. */
  #isAboutToExit({ use, end, lastPosition }: RecordedStep): boolean {
    const coming = this.#tape.events.slice(Math.max(0, this.#place.position() - 1), lastPosition);
    if (!use || end?.outcome !== "ok" || end.t - (coming[0]?.t ?? end.t) > EXIT_RACE_MS) return false;
    return coming.every((event) => {
      const started = event.type === "step.start" ? this.#tape.stepOf(event) : undefined;
      return !started || this.#progress.claims.has(started);
    });
  }
}

function sendsIn({ messages }: RecordedStep): StepSend[] {
  return messages.filter((event) => event.type === "step.send");
}

export function sentLess(recorded: RecordedStep): Mismatch {
  return missing(recorded, "did not send all that it had sent");
}
