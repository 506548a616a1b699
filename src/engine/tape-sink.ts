import { messageOf } from "../base/errors.ts";
import { warnOnce } from "../base/warn.ts";
import { monotonicNow, wallClock } from "../node/platform.ts";
import type { RunEnd, TapeEvent, Untimed } from "../tape/events.ts";
import type { TapeWriter } from "../tape/writer.ts";

/** A thread that prints or reads the clock this much is worth a tape, though it has crossed nothing. */
const MAX_WAITING_EVENTS = 10_000;

export interface TapeTarget {
  /** Creates the tape. `cutAt` is the step at which a fork left its parent. */
  open(createdAt: string, cutAt: number | undefined): TapeWriter;
  /** The tape is whole. */
  closed(): void;
}

/** Where a recorder's events go. They wait in memory until the tape is opened, and stop at the first fault. */
export class TapeSink {
  readonly #target: TapeTarget;
  readonly #createdAt = wallClock().toISOString();
  readonly #startedAt = monotonicNow();
  #writer: TapeWriter | undefined;
  #waiting: TapeEvent[] = [];
  #state: "working" | "failed" | "closed" = "working";
  #unwrittenGap: TapeEvent | undefined;
  #hasWarned = false;
  /** A fork's header names its cut, so its tape cannot be opened before that is known. */
  #cut: number | "pending" | undefined;

  constructor(target: TapeTarget, cut?: number | "pending") {
    this.#target = target;
    this.#cut = cut;
  }

  get hasFailed(): boolean {
    return this.#state === "failed";
  }

  get isOpen(): boolean {
    return this.#writer !== undefined;
  }

  elapsed(): number {
    return Math.round((monotonicNow() - this.#startedAt) * 10) / 10;
  }

  open(): void {
    if (this.#writer || this.#state !== "working" || this.#cut === "pending") return;
    const waiting = this.#waiting;
    this.#waiting = [];
    try {
      this.#writer = this.#target.open(this.#createdAt, this.#cut);
    } catch (error) {
      this.fail(messageOf(error));
    }
    for (const event of waiting) this.append(event);
  }

  cutAt(step: number): void {
    if (this.#cut === "pending") this.#cut = step;
  }

  append(event: TapeEvent): void {
    if (this.#state !== "working") return;
    if (!this.#writer) {
      if (this.#waiting.push(event) >= MAX_WAITING_EVENTS) this.open();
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
    const hadFailed = this.hasFailed;
    this.#state = "closed";
    if (!this.#writer) return;
    // An end without its gap would pass for a whole recording.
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
