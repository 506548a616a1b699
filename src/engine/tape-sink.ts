import { messageOf } from "../base/errors.ts";
import { warnOnce } from "../base/warn.ts";
import type { Secret } from "../redaction/secrets.ts";
import type { RunEnd, TapeEvent, Untimed } from "../tape/events.ts";
import type { TapeWriter } from "../tape/writer.ts";
import type { Clock } from "./clock.ts";

/** A thread that prints or reads the clock this much gets a tape, even if it has made no step. */
const MAX_WAITING_EVENTS = 10_000;

/** A secret that events from up to `t` may hold. `t` is negative if there were none yet. */
export interface LateSecret extends Secret {
  t: number;
}

/** Removes late secrets from a tape while it is being written. */
export interface LiveTape {
  /** Takes each text that may go on the tape, to tell which secrets are worth a search. */
  noteText(text: string): void;
  noteSecret(secret: Secret): void;
  /** Whether `scrub` should be called, as soon as no event is half made. */
  readonly isDue: boolean;
  /** Called where that becomes true while the run is idle. */
  onDue(): void;
  /** Returns whether the tape was rewritten. */
  scrub(): boolean;
}

export interface TapeTarget {
  /** Set where nobody would finish the tape if this process were killed. */
  readonly live?: LiveTape | undefined;
  /** Creates the tape. `cutAt` is the step at which a fork left its parent. */
  open(cutAt: number | undefined): Pick<TapeWriter, "append" | "close">;
  /** Asks for a secret to be removed from the tape once that is whole. */
  removeLater?(secret: LateSecret): void;
  /** The tape is whole. */
  closed(): void;
  /** The run has ended without a tape. */
  dropped?(): void;
}

interface SinkOptions {
  isFork?: boolean;
  /** Given where the run may never get a tape. It is the last chance to call `keep` before events are lost. */
  onFull?: (() => void) | undefined;
}

/** Where a recorder's events go. They wait in memory until the tape is opened, and stop at the first fault. */
export class TapeSink {
  readonly #target: TapeTarget;
  readonly #clock: Clock;
  readonly #startedAt: number;
  #writer: ReturnType<TapeTarget["open"]> | undefined;
  #waiting: TapeEvent[] = [];
  /** `full`: the events were held, and there is no room for more. */
  #state: "working" | "full" | "failed" | "closed" = "working";
  /** Set while the events are held: no tape is opened until `keep`. */
  #onFull: (() => void) | undefined;
  #unwrittenGap: TapeEvent | undefined;
  #hasWarned = false;
  /** A fork's header names its cut, so its tape cannot be opened before that is known. */
  #cut: number | "pending" | undefined;

  constructor(target: TapeTarget, clock: Clock, { isFork = false, onFull }: SinkOptions = {}) {
    this.#onFull = onFull;
    this.#target = target;
    this.#clock = clock;
    this.#startedAt = clock.now();
    this.#cut = isFork ? "pending" : undefined;
  }

  get isWorking(): boolean {
    return this.#state === "working";
  }

  get live(): LiveTape | undefined {
    return this.#target.live;
  }

  elapsed(): number {
    return Math.round((this.#clock.now() - this.#startedAt) * 10) / 10;
  }

  get isHeld(): boolean {
    return this.#onFull !== undefined;
  }

  /** Gives held events their tape. */
  keep(): void {
    const wasFull = this.#state === "full";
    if (wasFull) this.#state = "working";
    this.#onFull = undefined;
    this.open();
    if (wasFull) this.fail(`a request made over ${MAX_WAITING_EVENTS} events before its first model call`);
  }

  /** Drops held events, and takes no more. */
  discard(): void {
    this.#state = "closed";
    this.#onFull = undefined;
    this.#waiting = [];
  }

  open(): void {
    if (this.#writer || this.isHeld || this.#state !== "working" || this.#cut === "pending") return;
    const waiting = this.#waiting;
    this.#waiting = [];
    try {
      this.#writer = this.#target.open(this.#cut);
    } catch (error) {
      this.fail(messageOf(error));
    }
    for (const event of waiting) this.append(event);
  }

  /** Whether there has been no event yet that could hold a secret. */
  get isEmpty(): boolean {
    return !this.#writer && this.#waiting.every(({ type }) => type === "secrets");
  }

  removeLater(secret: Secret): void {
    if (this.#state !== "closed")
      this.#target.removeLater?.({ ...secret, t: this.isEmpty ? -1 : this.elapsed() });
  }

  cutAt(step: number): void {
    if (this.#cut === "pending") this.#cut = step;
  }

  append(event: TapeEvent): void {
    if (this.#state !== "working") return;
    if (!this.#writer) {
      if (this.#waiting.push(event) < MAX_WAITING_EVENTS) return;
      this.#onFull?.();
      if (this.isHeld) this.#state = "full";
      else this.open();
      return;
    }
    try {
      this.#writer.append(event);
    } catch (error) {
      this.fail(messageOf(error));
    }
  }

  /** Later events would refer to the one that is missing, so none is written after it. */
  fail(reason: string): void {
    if (this.#state !== "working") return;
    this.#state = "failed";
    warnOnce(`recording stopped (${reason}). The program carries on unrecorded.`);
    const gap: TapeEvent = { type: "gap", t: this.elapsed(), reason: `Nothing more was recorded: ${reason}` };
    if (!this.#tryAppend(gap)) this.#unwrittenGap = gap;
  }

  warn(message: string): void {
    if (!this.#hasWarned) warnOnce(message);
    this.#hasWarned = true;
  }

  close(end: Untimed<RunEnd>): void {
    if (this.#state === "closed") return;
    const hadFailed = this.#state === "failed";
    this.#state = "closed";
    this.#waiting = [];
    if (!this.#writer) return this.#target.dropped?.();
    // An end without its gap would look like a whole recording.
    const { type, ...fields } = end;
    const isEnded =
      (!this.#unwrittenGap || this.#tryAppend(this.#unwrittenGap)) &&
      this.#tryAppend({ type, t: this.elapsed(), ...fields });
    try {
      this.#writer.close();
      if (isEnded) this.#target.closed();
    } catch (error) {
      if (!hadFailed) warnOnce("the tape could not be compressed, and is kept as it is", error);
    }
  }

  #tryAppend(event: TapeEvent): boolean {
    try {
      this.#writer?.append(event);
      return true;
    } catch {
      return false;
    }
  }
}
