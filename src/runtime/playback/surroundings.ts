import { stripVTControlCharacters } from "node:util";
import type { Encoded, ReadsEvent, StdinEvent, TapeEvent, WakeEvent } from "../../events/tape-events.ts";
import { withoutSpellings } from "../../tape/secrets.ts";
import { recut } from "../../tape/stream-scrubber.ts";
import type { Session } from "../session.ts";
import type { Cue, Wait } from "./scheduler.ts";
import type { Script } from "./script.ts";
import type { Restorer } from "./serving.ts";

/** Something ready to happen, kept until its recorded turn. */
export interface Parked {
  onTurn(): void;
  /** An interval: it takes every turn recorded for its key. */
  repeats?: boolean;
  /** It has really happened, so it must still reach the program if its turn is cut off. */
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

/** Everything on a tape but its steps: clock reads, timers and other wakes, standard input and output. */
export class Surroundings {
  input: Input | undefined;

  readonly #script: Script;
  readonly #session: Session;
  readonly #restore: Restorer;
  readonly #reads = new Map<string, Sequence>();
  /** The places of each key's turns that are still to come, last first. */
  readonly #turns = new Map<string, number[]>();
  readonly #parked = new Map<string, Parked[]>();
  readonly #stdin: Buffer[];
  readonly #printed: Buffer[] = [];
  #printsDue = 0;
  /** What the program failed to do in time once is not waited for again. */
  readonly #givenUp = new Set<string>();

  constructor(script: Script, session: Session, restore: Restorer) {
    this.#script = script;
    this.#session = session;
    this.#restore = restore;
    for (const [position, event] of script.timeline.entries()) {
      if (event.type === "reads") {
        const sequence = this.#sequence(event);
        for (const value of event.values) sequence.values.push({ value, position });
      } else if (event.type === "wake") {
        listIn(this.#turns, scopedKey(event.step, event.key)).push(position);
      }
    }
    for (const positions of this.#turns.values()) positions.reverse();
    this.#stdin = recut(script.eventsOfType("stdin"), restore.bytes).reverse();
  }

  /** The next value recorded at `site` before `horizon`. */
  read(step: number | undefined, site: string, horizon: number): { value: unknown } | undefined {
    const sequence = this.#reads.get(scopedKey(step, site));
    const next = sequence?.values[sequence.taken];
    if (!sequence || !next || next.position >= horizon) return undefined;
    sequence.taken++;
    return { value: this.#restore.value(next.value) };
  }

  hasTurn(step: number | undefined, key: string, horizon: number): boolean {
    return (this.#turns.get(scopedKey(step, key))?.at(-1) ?? horizon) < horizon;
  }

  park(step: number | undefined, key: string, parked: Parked): void {
    listIn(this.#parked, scopedKey(step, key)).push(parked);
  }

  /** No more turns will come. */
  releaseParked(): void {
    const parked = [...this.#parked.values()].flat();
    this.#parked.clear();
    this.#turns.clear();
    for (const { hasHappened, onTurn } of parked) if (hasHappened) onTurn();
  }

  printed(bytes: Buffer): void {
    this.#printed.push(bytes);
  }

  /** Both sides as they are compared: redacted alike, and without colour codes. */
  stdout(): { recorded: string; actual: string } {
    const comparable = (chunks: Buffer[]) =>
      withoutSpellings(
        this.#session.scrubber.redact(stripVTControlCharacters(Buffer.concat(chunks).toString())),
      );
    const recorded = comparable(this.#script.eventsOfType("stdout").map(this.#restore.bytes));
    return { recorded, actual: comparable(this.#printed) };
  }

  /**
   * A print or a read holds the next result back until the program has made it too, which keeps the order
   * where an SDK takes real time between a result and the code that sees it. `isMoot` says that it is past that.
   */
  cueFor(event: TapeEvent, isMoot: () => boolean): Cue | undefined {
    switch (event.type) {
      case "reads": {
        const sequence = this.#sequence(event);
        sequence.due += event.values.length;
        const isOver = () => sequence.taken >= sequence.due || isMoot();
        return { t: event.t, wait: this.#briefly(event.site, isOver) };
      }
      case "stdout":
        this.#printsDue++;
        return {
          t: event.t,
          wait: this.#briefly("stdout", () => this.#printed.length >= this.#printsDue || isMoot()),
        };
      case "stdin":
        return this.#inputCue(event);
      case "wake":
        return this.#wakeCue(event);
      default:
        return undefined;
    }
  }

  /** An event that is not played still uses up its place. */
  skip(event: TapeEvent): void {
    if (event.type === "stdin") this.#stdin.pop();
    if (event.type === "wake") this.#turns.get(scopedKey(event.step, event.key))?.pop();
  }

  #inputCue({ t, end }: StdinEvent): Cue {
    const bytes = this.#stdin.pop();
    const fire = () => {
      if (bytes?.length) this.input?.push(bytes);
      if (end) this.input?.push(null);
    };
    const isOver = () => this.input?.isListening() === true;
    const wait: Wait = { isOver, patience: end ? "brief" : "long", keepsAlive: false, onTimeout: fire };
    return { t, wait, fire, wakesProgram: true };
  }

  #wakeCue(event: WakeEvent): Cue {
    const { t, source } = event;
    if (source === "signal") {
      const signal = event.key as NodeJS.Signals;
      const wait = this.#briefly(signal, () => process.listenerCount(signal) > 0);
      const fire = () => /^SIG[A-Z\d]+$/.test(signal) && process.emit(signal, signal);
      return { t, wait, fire, wakesProgram: true };
    }

    const key = scopedKey(event.step, event.key);
    const parked = listIn(this.#parked, key);
    const fire = () => {
      this.skip(event);
      const [first] = parked;
      if (!first?.repeats) parked.shift();
      first?.onTurn();
    };
    const brief = this.#briefly(key.replace(/#\d+$/, ""), () => parked.length > 0);
    const onTimeout = () => {
      this.skip(event);
      brief.onTimeout?.();
    };
    const wait: Wait = {
      ...brief,
      onTimeout,
      ...(source === "child" && { patience: "long" }),
    };
    return { t, wait, fire, wakesProgram: true };
  }

  #briefly(what: string, isOver: () => boolean): Wait {
    return {
      isOver: () => this.#givenUp.has(what) || isOver(),
      patience: "brief",
      keepsAlive: false,
      onTimeout: () => this.#givenUp.add(what),
    };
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

function listIn<Item>(lists: Map<string, Item[]>, key: string): Item[] {
  const list = lists.get(key) ?? [];
  lists.set(key, list);
  return list;
}
