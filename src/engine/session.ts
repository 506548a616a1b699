import { createActiveRun } from "../node/active-run.ts";
import type { Family } from "../node/boundaries/children.ts";
import { type Scope, unobserved } from "../node/scope.ts";
import { Scrubber } from "../redaction/scrubber.ts";
import type { Hook } from "../sdk/hooks/types.ts";
import type { ActiveRun } from "../sdk/host.ts";
import type { Annotation, RunEnd, UncapturedEvent, Untimed, WakeEvent } from "../tape/events.ts";
import type { Crossing } from "./crossing.ts";
import { Recorder } from "./recorder.ts";
import { type Playback, Player } from "./replay/player.ts";
import { type Boundary, Step } from "./step.ts";
import type { TapeSink } from "./tape-sink.ts";

export interface SessionOptions {
  /** Read each time, since a process learns which run it writes only when it first crosses a boundary. */
  identity: { runId: string; parentRunId?: string | undefined };
  /** Given for a recording or a fork. */
  sink?: TapeSink | undefined;
  /** Given for a replay or a fork. */
  playback?: Playback | undefined;
  /** Given for the run of a whole thread. */
  family?: Family | undefined;
  redact?: Record<string, string> | undefined;
  policy?: readonly Hook[] | undefined;
  /** Told of a decision's outcome that is set once the tape is finished. */
  onLateOutcome?: (decisionId: string, outcome: string) => void;
}

/** One run, as seen from inside its process. A recording has a recorder, a replay a player, and a fork both. */
export class Session {
  readonly options: SessionOptions;
  readonly scrubber: Scrubber;
  readonly recorder: Recorder | undefined;
  readonly player: Player | undefined;
  readonly top: Scope = { session: this };
  readonly run: ActiveRun;
  readonly openSteps = new Set<Step>();
  /** False once a recording has ended, after which its leftover work just calls through. */
  isActive = true;
  hasCrossed = false;
  stepCount = 0;
  /** Workers and processes that the program has started outside tools, and that have not exited. */
  runningChildren = 0;

  readonly #occurrences = new Map<string, number>();
  #onIdle: (() => void) | undefined;

  constructor(options: SessionOptions) {
    this.options = options;
    this.scrubber = new Scrubber({
      patterns: options.redact,
      onBlob: (hash, data) => this.recorder?.blob(hash, data),
    });
    this.recorder = options.sink && new Recorder(options.sink, this.scrubber);
    this.scanSecrets({ late: false });
    this.player = options.playback && new Player(this, options.playback);
    this.run = createActiveRun(this);
  }

  /** The gate: every crossing passes here, and either runs live or is served from a tape. */
  cross(scope: Scope, crossing: Crossing, boundary: Boundary): Step {
    this.noteCrossing();
    this.scanSecrets();
    const step = new Step(this, scope.tool, crossing, boundary);
    this.openSteps.add(step);
    if (this.player) this.player.offer(step);
    else step.goLive();
    return step;
  }

  /** This thread has touched the outside world, so it gets a tape. */
  noteCrossing(): void {
    this.hasCrossed = true;
    this.recorder?.sink.open();
  }

  /** A value that differs between runs: from the tape where it holds one, else from `produce`. */
  read<Value>({ tool }: Scope, site: string, produce: () => Value): Value {
    const served = this.player?.surroundings.read(tool, site);
    const value = served ? (served.value as Value) : unobserved(produce);
    const { recorder } = this;
    if (!recorder || tool?.takesNotes === false) return value;
    const stored = recorder.encode(value);
    noteIn(tool, () => recorder.read(site, tool?.n, stored));
    return value;
  }

  /** Notes that something other than a step is about to wake the program. */
  woke({ tool }: Scope, source: WakeEvent["source"], key: string): void {
    const { recorder } = this;
    if (!recorder || tool?.takesNotes === false) return;
    noteIn(tool, () => recorder.write({ type: "wake", source, key, step: tool?.n }));
  }

  annotate({ tool }: Scope, annotation: Annotation): void {
    if (!this.isActive) {
      const isOutcome = annotation.type === "decision.outcome";
      if (isOutcome) this.options.onLateOutcome?.(annotation.id, this.scrubber.redact(annotation.outcome));
      return;
    }
    if (annotation.type === "decision") this.noteCrossing();
    this.recorder?.annotate(annotation, tool?.n);
  }

  /**
   * Asks before a crossing that cannot be recorded. False means that it must not happen: the run is being
   * served from a tape, and has been stopped.
   */
  allowUncaptured(what: UncapturedEvent["what"], target: string): boolean {
    const shown = this.scrubber.redact(target);
    if (this.player && !this.player.allowUncaptured(what, shown)) return false;
    if (this.occurrence(this.top, `${what} ${shown}`) === 1) {
      this.recorder?.write({ type: "uncaptured", what, target: shown });
    }
    return true;
  }

  /** Counts from 1, apart for each tool step, so that skipping a tool does not shift the count outside it. */
  occurrence({ tool }: Scope, what: string): number {
    const counts = tool?.occurrences ?? this.#occurrences;
    const count = (counts.get(what) ?? 0) + 1;
    counts.set(what, count);
    return count;
  }

  /** Programs set keys after start-up too, as with dotenv. */
  scanSecrets({ late = true } = {}): void {
    const names = this.scrubber.secrets.scan(process.env);
    if (names.length > 0) this.recorder?.write({ type: "secrets", names, late: late || undefined });
  }

  stepEnded(step: Step): void {
    this.openSteps.delete(step);
    this.player?.cursor.poke();
    if (this.openSteps.size === 0) this.#onIdle?.();
  }

  /** Calls back as soon as no step is open. */
  whenIdle(callback: () => void): void {
    this.#onIdle = callback;
    if (this.openSteps.size === 0) callback();
  }

  close(end: Untimed<RunEnd>): void {
    this.#onIdle = undefined;
    this.player?.cursor.stop();
    for (const step of this.openSteps) step.abandon();
    this.recorder?.close(end);
    // What a replay leaves running must still not reach the world.
    this.isActive = this.player !== undefined && !this.player.isLive;
  }
}

function noteIn(tool: Step | undefined, record: () => void): void {
  if (tool) tool.note(record);
  else record();
}
