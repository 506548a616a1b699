import { listIn } from "../../base/lists.ts";
import { holdsPlaceholder } from "../../redaction/placeholders.ts";
import { isRandomSite } from "../../redaction/random-bytes.ts";
import type { Encoded, ReadsEvent, TapeEvent, WakeEvent } from "../../tape/events.ts";
import { tagOf } from "../../tape/values.ts";
import type { EventSource, TimerSource, Wake } from "../boundary.ts";
import type { Step } from "../run.ts";
import { immediateWake } from "../strategy.ts";
import { OtherBuild } from "./other-build.ts";
import type { Progress } from "./progress.ts";
import type { Restorer } from "./restorer.ts";
import type { Action, Wait } from "./scheduler.ts";
import type { StdioReplay } from "./stdio.ts";

/** The signals of a process that belongs to the run. */
export interface Signals {
  hasHandler(signal: string): boolean;
  emit(signal: string): void;
}

export interface AmbientOptions {
  progress: Progress;
  restorer: Restorer;
  /** Given where the run is a whole process. Only then are its streams, signals and children replayed. */
  process: { stdio: StdioReplay; signals: Signals } | undefined;
  /** The main script's path is not the recorded one, so the working folder may not be either. */
  hasMoved: boolean;
  /** Whether the program has loaded this chunk of a bundle. */
  isLoaded(file: string): boolean;
  notify(): void;
  /** Whether results are coming without a pause, so that a timer which did not fire then should wait. */
  isServing(): boolean;
}

/** A timer or event that waits for its recorded turn. */
interface Parked {
  onTurn(): void;
  /** An event has happened once, and must reach the program in the end. A timer takes each turn of its key. */
  hasHappened: boolean;
}

interface ReadSequence {
  values: { value: Encoded; position: number; group: number }[];
  taken: number;
  /** How many values the recorded program had read by the current position. */
  due: number;
}

/** Replays what is on a tape beside its steps: clock and random reads, timers, signals and events of children. */
export class AmbientReplay {
  readonly #options: AmbientOptions;
  readonly #progress: Progress;
  readonly #reads = new Map<string, ReadSequence>();
  readonly #otherBuild: OtherBuild<ReadSequence>;
  /** By key, the positions of the wakes that are still to come, last first. */
  readonly #turns = new Map<string, number[]>();
  readonly #parked = new Map<string, Parked[]>();
  /** Where the program has moved: the tape's keys, also under the names that they have without folders. */
  readonly #aliases = new Map<string, string>();
  /** What timed out once is not waited for again. */
  readonly #timedOut = new Set<string>();
  /** `overdue`: a timer has been held past its real time. `released`: none is held for its turn any more. */
  #timers: "on time" | "overdue" | "released" = "on time";
  #isStopped = false;

  constructor(options: AmbientOptions) {
    this.#options = options;
    this.#progress = options.progress;
    this.#otherBuild = new OtherBuild(options.isLoaded);
    let group = 0;
    for (const [position, event] of options.progress.tape.events.entries()) {
      if (event.type === "reads") {
        const sequence = this.#sequence(event);
        for (const value of event.values) sequence.values.push({ value, position, group });
        this.#otherBuild.add(event.step, event.site, sequence);
        continue;
      }
      group++;
      if (event.type === "wake") listIn(this.#turns, scopedKey(event.step, event.key)).push(position);
    }
    for (const positions of this.#turns.values()) positions.reverse();
    const keys = options.hasMoved ? [...this.#reads.keys(), ...this.#turns.keys()] : [];
    for (const key of keys) this.#aliases.set(withoutFolders(key), key);
    for (const key of keys) this.#aliases.set(key, key);
  }

  /** The next value recorded at `site`, inside `tool` or outside all tools. A key is made afresh. */
  read(tool: Step | undefined, site: string): { value: unknown } | undefined {
    const sequence = this.#sequenceFor(tool, site);
    const next = sequence?.values[sequence.taken];
    if (!sequence || !next || !this.#isServed(next.position)) return undefined;
    sequence.taken++;
    this.#options.notify();
    if (isKey(site, next.value)) {
      this.#progress.otherKey ??= "fresh";
      return undefined;
    }
    return { value: this.#options.restorer.value(next.value) };
  }

  /** Whether the tape has any value from `site` outside tools. */
  hasSite(site: string): boolean {
    return this.#sequenceFor(undefined, site) !== undefined;
  }

  /** The rest of the event that holds the next value of `site`. A key is `undefined`. */
  upcoming(tool: Step | undefined, site: string): unknown[] {
    const { values = [], taken = 0 } = this.#reads.get(this.#keyIn(tool, site)) ?? {};
    const position = values[taken]?.position;
    if (position === undefined || !this.#isServed(position)) return [];
    let end = taken;
    while (values[end]?.position === position) end++;
    const restore = (value: Encoded) =>
      isKey(site, value) ? undefined : this.#options.restorer.value(value);
    return values.slice(taken, end).map(({ value }) => restore(value));
  }

  /** Fires the timer at each of its recorded turns, and holds it back if its real time comes first. */
  timer(tool: Step | undefined, name: string, source: TimerSource, record: () => void): Wake {
    const key = this.#keyIn(tool, name);
    const onTurn = () => {
      if (!source.isPending()) return;
      record();
      // A timeout with another turn to come was refreshed, which is impossible once it is cleared.
      source.fireEarly(source.ms !== undefined && !this.#hasTurn(key));
    };
    if (this.#hasTurn(key)) this.#park(key, { onTurn, hasHappened: false });
    return { isDue: () => !this.#holdsTimer(key) && immediateWake(record).isDue() };
  }

  event(source: EventSource, record: () => void): Wake {
    const key = this.#keyIn(undefined, source.key);
    // A signal is emitted from the tape, and so is never held.
    if (source.type === "signal" || !this.#hasTurn(key)) return immediateWake(record);
    const onTurn = () => {
      record();
      source.release();
    };
    return {
      isDue: () => {
        this.#park(key, { onTurn, hasHappened: true });
        return false;
      },
    };
  }

  /**
   * A timer that an edit has added can take a later timer's recorded turn, and deadlock the replay. This lets
   * held timers fire at their real time, and returns whether there were any.
   */
  releaseTimers(): boolean {
    if (this.#timers !== "overdue") return false;
    this.#timers = "released";
    return true;
  }

  /**
   * A print or a read holds the next result back until the program has made it too. That keeps the order where
   * an SDK takes real time between a result and the code that sees it. `isPast` says that the program is further.
   */
  actionFor(event: TapeEvent, isPast: () => boolean): Action | undefined {
    const { t } = event;
    if (event.type === "reads") {
      // A framework makes more ids where it traces, or runs a tool, than in a replay.
      if (event.site.endsWith(" (framework)")) return undefined;
      const sequence = this.#sequence(event);
      sequence.due += event.values.length;
      return { t, wait: this.#shortWait(event.site, () => sequence.taken >= sequence.due || isPast()) };
    }
    if (event.type === "wake" && ["timer", "client", "subscription"].includes(event.source))
      return this.#turnAction(event);

    const { process } = this.#options;
    if (!process) return undefined;
    if (event.type === "stdin") return process.stdio.inputAction(event);
    if (event.type === "terminal") return process.stdio.resizeAction(event);
    if (event.type === "stdout") {
      const hasPrinted = process.stdio.expectOutput();
      return { t, wait: this.#shortWait("stdout", () => hasPrinted() || isPast()) };
    }
    if (event.type !== "wake") return undefined;
    return event.source === "signal" ? this.#signalAction(event, process.signals) : this.#turnAction(event);
  }

  /** An event that is not replayed still uses up its turn. */
  skip(event: TapeEvent): void {
    if (event.type === "stdin") this.#options.process?.stdio.skipInput();
    if (event.type === "wake") this.#turns.get(scopedKey(event.step, event.key))?.pop();
  }

  /** The tape is used up, so nothing waits for a turn any more. */
  endOfTape(): void {
    const parked = [...this.#parked.values()].flat();
    this.#parked.clear();
    this.#turns.clear();
    for (const { hasHappened, onTurn } of parked) if (hasHappened) onTurn();
    this.#options.process?.stdio.endOfTape();
  }

  /** The replay has stopped, and timers fire at their real time. */
  stop(): void {
    this.#isStopped = true;
  }

  #isServed(position: number): boolean {
    return position < this.#progress.cut.position || this.#progress.mode.servesAfterCut;
  }

  #holdsTimer(key: string): boolean {
    if (this.#isStopped) return false;
    if (this.#options.isServing()) return true;
    if (this.#timers === "released" || !this.#hasTurn(key)) return false;
    this.#timers = "overdue";
    return true;
  }

  #hasTurn(key: string): boolean {
    const { position } = this.#progress.cut;
    return (this.#turns.get(key)?.at(-1) ?? position) < position;
  }

  #park(key: string, parked: Parked): void {
    listIn(this.#parked, key).push(parked);
    this.#options.notify();
  }

  #signalAction({ t, key }: WakeEvent, signals: Signals): Action | undefined {
    if (!/^SIG[A-Z\d]+$/.test(key)) return undefined;
    const wait = this.#shortWait(key, () => signals.hasHandler(key));
    return { t, wait, run: () => signals.emit(key), wakesProgram: true };
  }

  #turnAction(event: WakeEvent): Action {
    const key = scopedKey(event.step, event.key);
    const parked = listIn(this.#parked, key);
    const run = () => {
      this.skip(event);
      const [first] = parked;
      if (first?.hasHappened) parked.shift();
      first?.onTurn();
    };
    const wait = this.#shortWait(key.replace(/#\d+$/, ""), () => parked.length > 0);
    const onTimeout: Wait["onTimeout"] = (state) => {
      this.skip(event);
      wait.onTimeout?.(state);
    };
    const timeout = event.source === "child" ? "long" : "short";
    return { t: event.t, wait: { ...wait, timeout, onTimeout }, run, wakesProgram: true };
  }

  #shortWait(what: string, isOver: () => boolean): Wait {
    return {
      isOver: () => this.#timedOut.has(what) || isOver(),
      timeout: "short",
      keepsAlive: false,
      onTimeout: () => this.#timedOut.add(what),
    };
  }

  /** A tool that matches no recorded step gets a number that no tape has. */
  #stepOf(tool: Step | undefined): number | undefined {
    return tool && (this.#progress.recordedOf(tool)?.start.n ?? -1);
  }

  #keyIn(tool: Step | undefined, name: string): string {
    const key = scopedKey(this.#stepOf(tool), name);
    if (this.#aliases.size === 0) return key;
    return this.#aliases.get(key) ?? this.#aliases.get(withoutFolders(key)) ?? key;
  }

  #sequenceFor(tool: Step | undefined, site: string): ReadSequence | undefined {
    return this.#reads.get(this.#keyIn(tool, site)) ?? this.#otherBuild.readsFor(this.#stepOf(tool), site);
  }

  #sequence({ step, site }: ReadsEvent): ReadSequence {
    const key = scopedKey(step, site);
    const sequence = this.#reads.get(key) ?? { values: [], taken: 0, due: 0 };
    this.#reads.set(key, sequence);
    return sequence;
  }
}

function isKey(site: string, value: Encoded): boolean {
  return isRandomSite(site) && (tagOf(value) === "withheld" || holdsPlaceholder(JSON.stringify(value)));
}

function scopedKey(step: number | undefined, key: string): string {
  return `${step ?? 0} ${key}`;
}

/** A call site names its file by the path from the working folder. */
function withoutFolders(key: string): string {
  return key.replace(/\S*\/(?=[^/]*:)/, "");
}
