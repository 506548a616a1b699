import { stripVTControlCharacters } from "node:util";
import { listIn } from "../../base/lists.ts";
import { comparablePlaceholders } from "../../redaction/secrets.ts";
import { recut } from "../../redaction/stream-scrubber.ts";
import type {
  Encoded,
  ReadsEvent,
  StdinEvent,
  TapeEvent,
  TerminalEvent,
  WakeEvent,
} from "../../tape/events.ts";
import type { Session } from "../session.ts";
import type { Step } from "../step.ts";
import { type Divergence, differentStdout } from "./divergence.ts";
import type { Progress } from "./progress.ts";
import type { Cue, Wait } from "./scheduler.ts";
import { Restorer } from "./serving.ts";

/** Something ready to happen, kept until its recorded turn. */
export interface Parked {
  onTurn(): void;
  /**
   * It has really happened, once, so it must still reach the program if its turn is cut off. A timer has not,
   * and takes every turn recorded for its key.
   */
  hasHappened?: boolean;
}

export interface Input {
  isListening(): boolean;
  push(bytes: Buffer | null): void;
  /** The tape has no more to give, so the real input may be read. */
  release(): void;
}

interface Sequence {
  values: { value: Encoded; position: number }[];
  taken: number;
  /** How many the program had read by the cursor's place in the recording. */
  due: number;
}

interface SurroundingsOptions {
  ownsProcess: boolean;
  hasMoved: boolean;
  poke(): void;
}

/** In a printed error. Any edit moves its line numbers, and a served result has other callers than a live one. */
const STACK_FRAME =
  /\n {4,}(?:at (?:.* \()?(?:file:|node:|\/|[A-Z]:\\).*:\d+:\d+\)?|at .*(?:<anonymous>\)?|\(index \d+\))|\.\.\. \d+ lines matching cause stack trace \.\.\.)/g;

/** Plays everything on a tape but its steps: clock reads, timers and other wakes, standard input and output. */
export class Surroundings {
  input: Input | undefined;
  /** False once a fork has used up the recorded input. */
  servesInput = true;
  readonly terminal: TerminalEvent | undefined;

  readonly #progress: Progress;
  readonly #session: Session;
  readonly #options: SurroundingsOptions;
  readonly #restore: Restorer;
  readonly #reads = new Map<string, Sequence>();
  /** The places of each key's turns that are still to come, last first. */
  readonly #turns = new Map<string, number[]>();
  readonly #parked = new Map<string, Parked[]>();
  /** Where the program has moved: the tape's keys, also under the names that they have without folders. */
  readonly #aliases = new Map<string, string>();
  /** Last first. */
  readonly #stdin: Buffer[];
  readonly #printed: Buffer[] = [];
  #printsDue = 0;
  /** What the program failed to do in time once is not waited for again. */
  readonly #givenUp = new Set<string>();

  constructor(progress: Progress, session: Session, options: SurroundingsOptions) {
    const { script } = progress;
    this.#progress = progress;
    this.#session = session;
    this.#options = options;
    this.#restore = new Restorer(script, session);
    for (const [position, event] of script.timeline.entries()) {
      if (event.type === "reads") {
        const sequence = this.#sequence(event);
        for (const value of event.values) sequence.values.push({ value, position });
      } else if (event.type === "wake") {
        listIn(this.#turns, scopedKey(event.step, event.key)).push(position);
      }
    }
    for (const positions of this.#turns.values()) positions.reverse();
    const keys = options.hasMoved ? [...this.#reads.keys(), ...this.#turns.keys()] : [];
    for (const key of keys) this.#aliases.set(withoutFolders(key), key);
    for (const key of keys) this.#aliases.set(key, key);
    this.#stdin = recut(script.eventsOfType("stdin"), this.#restore.bytes).reverse();
    this.terminal = script.eventsOfType("terminal")[0];
  }

  /** The next value recorded at `site`, inside `tool` or at the top level. */
  read(tool: Step | undefined, site: string): { value: unknown } | undefined {
    const { route } = this.#progress;
    const sequence = this.#reads.get(this.#keyIn(tool, site));
    const next = sequence?.values[sequence.taken];
    if (!sequence || !next || (next.position >= route.horizon && !route.servesBeyondHorizon))
      return undefined;
    sequence.taken++;
    this.#options.poke();
    return { value: this.#restore.value(next.value) };
  }

  hasTurn(tool: Step | undefined, key: string): boolean {
    const { horizon } = this.#progress.route;
    return (this.#turns.get(this.#keyIn(tool, key))?.at(-1) ?? horizon) < horizon;
  }

  park(tool: Step | undefined, key: string, parked: Parked): void {
    listIn(this.#parked, this.#keyIn(tool, key)).push(parked);
    this.#options.poke();
  }

  printed(bytes: Buffer): void {
    this.#printed.push(bytes);
    this.#options.poke();
  }

  /** Compares both sides redacted alike, and without colour codes or stack frames. */
  differentStdout(): Divergence | undefined {
    const { script } = this.#progress;
    const comparable = (chunks: Buffer[]) => {
      const plain = stripVTControlCharacters(Buffer.concat(chunks).toString()).replace(STACK_FRAME, "");
      return comparablePlaceholders(this.#session.scrubber.redact(plain));
    };
    const recorded = comparable(script.eventsOfType("stdout").map(this.#restore.bytes));
    const actual = comparable(this.#printed);
    // A process that was killed may have printed more than it lived to record.
    const isSame = script.wasKilled ? actual.startsWith(recorded) : actual === recorded;
    return isSame ? undefined : differentStdout(recorded, actual);
  }

  /** A run that can never go live has nobody to ask for input but the tape. */
  playsBeyondHorizon(event: TapeEvent): boolean {
    return event.type === "stdin" && !this.#progress.route.mayGoLive;
  }

  /**
   * A print or a read holds the next result back until the program has made it too, which keeps the order
   * where an SDK takes real time between a result and the code that sees it. `isMoot` says that it is past that.
   */
  cueFor(event: TapeEvent, isMoot: () => boolean): Cue | undefined {
    const { t } = event;
    if (event.type === "reads") {
      const sequence = this.#sequence(event);
      sequence.due += event.values.length;
      return { t, wait: this.#briefly(event.site, () => sequence.taken >= sequence.due || isMoot()) };
    }
    if (event.type === "wake" && event.source === "timer") return this.#turnCue(event);
    if (!this.#options.ownsProcess) return undefined;

    if (event.type === "stdin") return this.#inputCue(event);
    if (event.type === "wake")
      return event.source === "signal" ? this.#signalCue(event) : this.#turnCue(event);
    if (event.type !== "stdout") return undefined;
    this.#printsDue++;
    return { t, wait: this.#briefly("stdout", () => this.#printed.length >= this.#printsDue || isMoot()) };
  }

  /** An event that is not played still uses up its place. */
  skip(event: TapeEvent): void {
    if (event.type === "stdin") this.#stdin.pop();
    if (event.type === "wake") this.#turns.get(scopedKey(event.step, event.key))?.pop();
  }

  playedOut(): void {
    const parked = [...this.#parked.values()].flat();
    this.#parked.clear();
    this.#turns.clear();
    for (const { hasHappened, onTurn } of parked) if (hasHappened) onTurn();
    this.servesInput = !this.#progress.route.mayGoLive;
    if (!this.servesInput) this.input?.release();
  }

  #inputCue({ t, end }: StdinEvent): Cue {
    const bytes = this.#stdin.pop();
    const fire = () => {
      if (bytes?.length) this.input?.push(bytes);
      if (end) this.input?.push(null);
    };
    const isListening = () => this.input?.isListening() === true;
    const wait: Wait = {
      isOver: isListening,
      patience: end ? "brief" : "long",
      keepsAlive: false,
      onTimeout: fire,
    };
    if (this.#progress.route.horizon === 0) {
      // Nothing is in order: a person types once the agent has answered, however long a live model takes.
      wait.isOver = () => isListening() && this.#session.openSteps.size === 0;
      wait.onTimeout = () => "keep waiting";
    }
    return { t, wait, fire, wakesProgram: true };
  }

  #signalCue({ t, key }: WakeEvent): Cue | undefined {
    if (!/^SIG[A-Z\d]+$/.test(key)) return undefined;
    const signal = key as NodeJS.Signals;
    const wait = this.#briefly(signal, () => process.listenerCount(signal) > 0);
    return { t, wait, fire: () => process.emit(signal, signal), wakesProgram: true };
  }

  #turnCue(event: WakeEvent): Cue {
    const key = scopedKey(event.step, event.key);
    const parked = listIn(this.#parked, key);
    const fire = () => {
      this.skip(event);
      const [first] = parked;
      if (first?.hasHappened) parked.shift();
      first?.onTurn();
    };
    const wait = this.#briefly(key.replace(/#\d+$/, ""), () => parked.length > 0);
    const onTimeout: Wait["onTimeout"] = (state) => {
      this.skip(event);
      wait.onTimeout?.(state);
    };
    const patience = event.source === "child" ? "long" : "brief";
    return { t: event.t, wait: { ...wait, patience, onTimeout }, fire, wakesProgram: true };
  }

  #briefly(what: string, isOver: () => boolean): Wait {
    return {
      isOver: () => this.#givenUp.has(what) || isOver(),
      patience: "brief",
      keepsAlive: false,
      onTimeout: () => this.#givenUp.add(what),
    };
  }

  /** A tool that stands for no recorded step gets a key that no tape has. */
  #keyIn(tool: Step | undefined, name: string): string {
    const key = scopedKey(tool ? (tool.recorded?.start.n ?? -1) : undefined, name);
    if (this.#aliases.size === 0) return key;
    return this.#aliases.get(key) ?? this.#aliases.get(withoutFolders(key)) ?? key;
  }

  #sequence({ step, site }: ReadsEvent): Sequence {
    const key = scopedKey(step, site);
    const sequence = this.#reads.get(key) ?? { values: [], taken: 0, due: 0 };
    this.#reads.set(key, sequence);
    return sequence;
  }
}

function scopedKey(step: number | undefined, key: string): string {
  return `${step ?? 0} ${key}`;
}

/** A call site names its file by the path from the working folder. */
function withoutFolders(key: string): string {
  return key.replace(/\S*\/(?=[^/]*:)/, "");
}
