import type { ResultPart, ToolResult } from "../providers/tool-results.ts";
import type { Uncaptured } from "../tape/events.ts";
import type {
  Call,
  Delivery,
  Engine,
  EventSource,
  NamedCall,
  Outgoing,
  TimerSource,
  Wake,
} from "./boundary.ts";

/**
 * Decides what is live in a run. `RECORDING` makes everything live, and a `Replayer` follows a tape.
 * `tool` is the tool step that the asking code runs in, and `record` writes a wake to the tape.
 */
export interface Strategy<Step> {
  readonly followsTape: boolean;
  /** The format of the tape that it follows. */
  readonly tapeFormat?: number;
  /** Whether the program may now reach the outside world. */
  readonly isLive: boolean;
  /** Whether the database writes of the code in `tool`, or outside all tools, are never sent. */
  withholdsWrites?(tool: Step | undefined): boolean;
  /** Whether the tape goes on with a step of this description. */
  expects?(tool: Step | undefined, description: string): boolean;
  /** False where the tape that is followed is from before commands, statements and DNS look-ups were steps. */
  expectsNewKinds(linkedChild?: string): boolean;
  /** The engine of another run that is to take this call, as a server's start-up takes a request's lazy set-up. */
  delegate?(call: Call, tool: Step | undefined): Engine | undefined;
  /** The program has made a call. The strategy runs it, serves it or refuses it, now or later. */
  offer(step: Step): void;
  /** False where an inferred call must not become a step, because the tape that is followed has none for it. */
  infers(call: NamedCall, reply: Step): boolean;
  /** An inferred step has ended with `result`. The program's request holds `carried`. */
  inferred(step: Step, carried: ResultPart, result: ToolResult): void;
  /** The program has sent something on a served step. */
  sent(step: Step): void;
  /** Whether a live step may really send this. */
  maySend(step: Step, outgoing: Outgoing): boolean;
  /** True where the program must not get this live result now. The strategy then delivers it later, or never. */
  withholds(step: Step, delivery: Delivery): boolean;
  /** True where a live result must wait for its recorded place. The strategy then calls `deliver` there. */
  holdsResult(step: Step, deliver: () => void): boolean;
  ended(step: Step): void;

  read(tool: Step | undefined, site: string): { value: unknown } | undefined;
  /** What the next calls of `read` would give, up to the tape's next event. None is used up. */
  upcoming?(tool: Step | undefined, site: string): unknown[];
  timer(tool: Step | undefined, key: string, source: TimerSource, record: () => void): Wake;
  libraryTimer(source: TimerSource): void;
  event(source: EventSource, record: () => void): Wake;
  blocks(attempt: Uncaptured, tool?: Step): boolean;
  /** Stops the run, also after its cut: the program is about to change a file that is not private to it. */
  refuseWrite?(path: string): void;
  /** Stops the run, because a live step cannot be done safely. */
  refuseStep?(step: Step, reason: string): void;
  /** Whether a tool's body is running only to reach the steps inside it, and must not have its effects again. */
  repeats?(tool: Step): boolean;
  /** The program has given `key` to a cipher, a MAC or a key derivation. */
  usesKey?(key: string | ArrayBufferView): void;
  close(): void;
}

/** A wake that is never held back. */
export function immediateWake(record: () => void): Wake {
  return {
    isDue() {
      record();
      return true;
    },
  };
}

export const RECORDING: Strategy<{ runLive(): void }> = {
  followsTape: false,
  isLive: true,
  expectsNewKinds: () => true,
  offer: (step) => step.runLive(),
  infers: () => true,
  inferred() {},
  sent() {},
  maySend: () => true,
  withholds: () => false,
  holdsResult: () => false,
  ended() {},
  read: () => undefined,
  timer: (_tool, _key, _source, record) => immediateWake(record),
  libraryTimer() {},
  event: (_source, record) => immediateWake(record),
  blocks: () => false,
  close() {},
};
