import { statSync } from "node:fs";
import { LRUCache } from "lru-cache";
import { RetakeError } from "../base/errors.ts";
import { isRecord, jsonExcess, tryParseJson } from "../base/json.ts";
import { blobHashesIn, expandBlobs } from "./blobs.ts";
import { type ByteSource, fileSource, type Line, lines, plainBytes } from "./bytes.ts";
import { applyDelta, deltaLength } from "./delta.ts";
import {
  type Bytes,
  type DeltaOp,
  FORMAT_VERSION,
  type StepEvent,
  type StepStart,
  type StoredBody,
  type TapeEvent,
  type TapeHeader,
} from "./events.ts";
import type { FilesEvent } from "./file-events.ts";
import { OverLimit, overSize, TAPE_LIMITS } from "./limits.ts";
import { type Indexed, OffsetIndex, skimStepEvent } from "./offset-index.ts";
import { rebuild } from "./rebuild.ts";
import { upgradeEvent } from "./upgrade.ts";
import { badEventField, badHeaderField, isKnownType } from "./validate.ts";

/** Below this, scanning a tape is as quick as loading its index. */
const SAVE_INDEX_FROM_BYTES = 4_000_000;
/** A shorter body costs too little to be worth a look at the rest of the tape. */
const SUSPECT_BODY_LENGTH = 1_000_000;
const CACHED_BODIES = 64;
const CACHED_CHARACTERS = 64_000_000;

export interface Entry {
  event: TapeEvent;
  offset: number;
  /** Where the next line starts: pass it to `entries` on a later opening to follow a live tape. */
  end: number;
}

/** The stored request body of a step. A `body` field of any other kind of step has not been validated. */
export function requestBodyOf(start: StepStart): StoredBody | undefined {
  return start.kind === "http" || start.kind === "model" ? start.body : undefined;
}

/**
 * Reads a tape, plain or compressed, as it was when opened. Memory stays bounded however long it is.
 * Text comes in stored form, with `<blob:…>` markers that `expand` fills in. Close it when done.
 */
export class Tape {
  readonly header: TapeHeader;
  /** The name used in error messages, usually the file's. */
  readonly label: string;
  /** The plain JSON lines. */
  readonly bytes: ByteSource;
  /** Whether a scan found the last line cut short. */
  isTorn = false;

  readonly #firstEventAt: number;
  readonly #bodies = new LRUCache<number, string>({
    max: CACHED_BODIES,
    maxSize: CACHED_CHARACTERS,
    // Capped, so that a body larger than the cache is still kept, alone.
    sizeCalculation: (text) => Math.min(text.length + 1, CACHED_CHARACTERS),
  });
  readonly #blobLengths = new Map<string, number>();
  /** Set once the tape has been searched for a body that is over the limit. */
  #overgrown: { error: OverLimit | undefined } | undefined;
  #index = new OffsetIndex();
  #savedIndex: { path: string; identity: string } | undefined;

  constructor(source: ByteSource, label: string) {
    this.label = label;
    try {
      this.bytes = plainBytes(source, label);
      const first: Line | undefined = this.#lines().next().value;
      this.header = this.#parseHeader(first);
      this.#firstEventAt = (first?.bytes.length ?? 0) + 1;
      this.#index.scannedTo = this.#firstEventAt;
    } catch (error) {
      source.close();
      throw error;
    }
  }

  /** `indexPath` is where a long finished tape may keep its offset index between openings. */
  static open(path: string, { indexPath }: { indexPath?: string } = {}): Tape {
    const source = fileSource(path);
    const tape = new Tape(source, path);
    const isFinished = tape.bytes !== source;
    if (indexPath && isFinished && tape.bytes.size >= SAVE_INDEX_FROM_BYTES) {
      tape.#savedIndex = { path: indexPath, identity: `${source.size}:${statSync(path).mtimeMs}` };
    }
    return tape;
  }

  /** Every event in order. Throws at a damaged line, after yielding all before it. */
  *entries(from = 0): Generator<Entry> {
    for (const line of this.#lines(Math.max(from, this.#firstEventAt))) {
      const event = this.#parseEvent(line);
      const end = line.offset + line.bytes.length + 1;
      if (line.offset === this.#index.scannedTo) this.#index.add(event, line);
      if (event) yield { event, offset: line.offset, end };
    }
    this.#saveIndex();
  }

  *events(): Generator<TapeEvent> {
    for (const { event } of this.entries()) yield event;
  }

  eventAt(offset: number): TapeEvent {
    const line: Line | undefined = this.#lines(offset).next().value;
    const event = line && this.#parseEvent(line);
    if (!event) throw this.damaged(offset, "no event starts here");
    return event;
  }

  /** The last whole event, found without reading the rest. */
  lastEvent(): TapeEvent | undefined {
    for (let window = 64 * 1024; ; window *= 16) {
      const from = Math.max(this.#firstEventAt, this.bytes.size - window);
      const isFromStart = from === this.#firstEventAt;
      let last: Line | undefined;
      for (const line of this.#lines(from)) {
        if (line.isWhole && (isFromStart || line.offset > from)) last = line;
      }
      if (last || isFromStart) return last && this.#parseEvent(last);
    }
  }

  /** Where step `n` starts, for `entries`. -1 if the tape has no such step. */
  startOffset(n: number): number {
    if (!this.#index.steps.has(n)) this.#indexUntil(() => this.#index.steps.has(n));
    return this.#index.steps.get(n)?.[0] ?? -1;
  }

  /** A step's events and `files` events, read one at a time from its start. None if the tape has no such step. */
  *eventsOfStep(n: number): Generator<StepEvent | FilesEvent> {
    if (this.startOffset(n) < 0) return;
    const offsetAt = (place: number) => this.#index.steps.get(n)?.[place];
    for (let place = 0; ; place++) {
      if (offsetAt(place) === undefined)
        this.#indexUntil((event) => event.type === "step.end" && event.n === n);
      const offset = offsetAt(place);
      if (offset === undefined) return;
      const event = this.eventAt(offset) as StepEvent | FilesEvent;
      yield event;
      if (event.type === "step.end") return;
    }
  }

  /** The body of the request that the program made at step `n`. `undefined` if it had none, or a binary one. */
  requestText(n: number): string | undefined {
    const body = this.#bodyOf(n);
    if (!body || "base64" in body) return undefined;
    const text = this.#bodies.get(n) ?? rebuild(this.#chain(n, body));
    if (text === undefined)
      throw this.damaged(this.startOffset(n), "its delta copies more than its base holds");
    // The next request of this conversation is a delta against this one, so the older base is no longer needed.
    if ("base" in body) this.#bodies.delete(body.base);
    this.#bodies.set(n, text);
    return text;
  }

  /** The body really sent, which differs from `requestText` where a fork patched it. */
  sentText(start: StepStart): string | undefined {
    const own = this.requestText(start.n);
    if (start.kind !== "http" || !start.sent) return own;
    const { body } = start.sent;
    if ("delta" in body) return applyDelta(own ?? "", body.delta);
    return "text" in body ? body.text : undefined;
  }

  /** The base64 text of a blob. */
  blob(hash: string): string | undefined {
    if (!this.#index.blobs.has(hash)) this.#indexUntil(() => this.#index.blobs.has(hash));
    const offset = this.#index.blobs.get(hash);
    const event = offset === undefined ? undefined : this.eventAt(offset);
    return event?.type === "blob" ? event.data : undefined;
  }

  /** Stored text with its blobs filled in. Secrets stay placeholders. */
  readonly expand = (text: string): string => {
    if (this.#isTooLongWithBlobs(text, (hash) => this.blob(hash))) {
      throw new OverLimit(this.label, overSize("a text with its blobs", TAPE_LIMITS.textLength));
    }
    return expandBlobs(text, (hash) => this.blob(hash) ?? `<blob:${hash}>`);
  };

  /** The content of a chunk, or of a piece of standard input or output. */
  bytesOf({ text, base64 }: Bytes): Buffer {
    return base64 === undefined ? Buffer.from(this.expand(text ?? "")) : Buffer.from(base64, "base64");
  }

  /** An error that names this file and the line at `offset`. */
  damaged(offset: number, problem: string): RetakeError {
    const number = this.#lineNumber(offset);
    return new RetakeError("damaged_tape", `${this.label}:${number}: ${problem}`, {
      hint: `The tape is damaged. \`zcat -f FILE | head -n ${number - 1} > saved.retake\` keeps what comes before.`,
    });
  }

  close(): void {
    this.bytes.close();
  }

  #lineNumber(offset: number): number {
    let number = 1;
    for (const line of this.#lines()) {
      if (line.offset >= offset) break;
      number++;
    }
    return number;
  }

  #lines(from = 0): Generator<Line> {
    return lines(this.bytes, from, this.label);
  }

  #parseHeader(line: Line | undefined): TapeHeader {
    const header = line && tryParseJson(line.bytes.toString().replace(/^\uFEFF/, ""));
    if (!isRecord(header) || header.format !== "retake" || typeof header.version !== "number") {
      throw new RetakeError(
        "damaged_tape",
        `${this.label}:1: this is not a Retake tape, or its header is lost`,
        {
          hint: "To bring in a file of another format, use `retake import FILE`.",
        },
      );
    }
    if (header.version > FORMAT_VERSION) throw this.#tooNew(`format version ${header.version}`);
    const field = badHeaderField(header);
    if (field) {
      throw new RetakeError(
        "damaged_tape",
        `${this.label}:1: the header's "${field}" is missing or not valid`,
        {
          hint: "The tape is damaged. Restore it from a copy, or record the run again.",
        },
      );
    }
    return header as unknown as TapeHeader;
  }

  /** `undefined` for what readers skip: a blank line, a torn last line, an event type from a later version. */
  #parseEvent({ bytes, offset, isWhole }: Line): TapeEvent | undefined {
    const text = bytes.toString();
    const event = tryParseJson(text);
    if (event === undefined) {
      if (text.trim() === "") return undefined;
      const excess = jsonExcess(text);
      if (excess) throw this.#overLimit(offset, `the line ${excess}, which is the limit`);
      if (isWhole) throw this.damaged(offset, "the line is not valid JSON");
      this.isTorn = true;
      return undefined;
    }
    if (!isRecord(event) || typeof event.type !== "string")
      throw this.damaged(offset, "the line is not an event");
    upgradeEvent(event, this.header.version);
    if (!isKnownType(event.type)) {
      if (event.required === true) throw this.#tooNew(`the event type "${event.type}"`);
      return undefined;
    }
    const field = badEventField(event.type, event);
    if (field) throw this.damaged(offset, `"${field}" of this ${event.type} event is missing or not valid`);
    const valid = event as unknown as TapeEvent;
    this.#checkGrowth(valid, offset);
    // Only the blobs that are indexed count, since indexing is what may have called this.
    const indexedBlob = (hash: string) => (this.#index.blobs.has(hash) ? this.blob(hash) : undefined);
    if (valid.type !== "blob" && this.#isTooLongWithBlobs(text, indexedBlob)) {
      throw this.#overLimit(offset, overSize("the line with its blobs", TAPE_LIMITS.textLength));
    }
    return valid;
  }

  /**
   * Deltas that copy their base twice can double a body at each step. At the first body that is longer than the whole
   * tape, all later ones are checked, so that such a tape is refused before any long body is built.
   */
  #checkGrowth(event: TapeEvent, offset: number): void {
    const length = deltaLength(event);
    if (length <= Math.max(this.bytes.size, SUSPECT_BODY_LENGTH)) return;
    if (length > TAPE_LIMITS.grownBodyLength) {
      throw this.#overLimit(offset, overSize("its body", TAPE_LIMITS.grownBodyLength));
    }
    if (!this.#overgrown) {
      this.#overgrown = { error: undefined };
      try {
        for (const line of this.#lines(offset)) this.#parseEvent(line);
      } catch (error) {
        // Other damage is reported when a reader reaches it.
        if (error instanceof OverLimit) this.#overgrown.error = error;
      }
    }
    if (this.#overgrown.error) throw this.#overgrown.error;
  }

  #isTooLongWithBlobs(text: string, dataOf: (hash: string) => string | undefined): boolean {
    const hashes = blobHashesIn(text);
    // Fast path: no blob is longer than the tape.
    if (text.length + hashes.length * this.bytes.size <= TAPE_LIMITS.textLength) return false;
    let total = text.length;
    for (const hash of hashes) {
      const length = this.#blobLengths.get(hash) ?? dataOf(hash)?.length;
      if (length !== undefined) this.#blobLengths.set(hash, length);
      total += length ?? 0;
    }
    return total > TAPE_LIMITS.textLength;
  }

  #overLimit(offset: number, problem: string): OverLimit {
    return new OverLimit(`${this.label}:${this.#lineNumber(offset)}`, problem);
  }

  #tooNew(what: string): RetakeError {
    const message = `${this.label} needs a Retake that reads ${what}; this one reads format version ${FORMAT_VERSION}`;
    return new RetakeError("newer_format", message, { hint: "Upgrade with `npm install retake@latest`." });
  }

  /**
   * Extends the index until `isEnough` is true. An index that can be saved is completed, so that the next reader
   * need not scan.
   */
  #indexUntil(isEnough: (event: Indexed) => boolean): void {
    if (this.#index.scannedTo >= this.bytes.size) return;
    const saved = this.#savedIndex && OffsetIndex.load(this.#savedIndex.path, this.#savedIndex.identity);
    if (saved) {
      this.#index = saved;
      this.#savedIndex = undefined;
      return;
    }
    for (const line of this.#lines(this.#index.scannedTo)) {
      const event = skimStepEvent(line) ?? this.#parseEvent(line);
      this.#index.add(event, line);
      if (event && !this.#savedIndex && isEnough(event)) return;
    }
    this.#saveIndex();
  }

  #saveIndex(): void {
    if (!this.#savedIndex || this.#index.scannedTo < this.bytes.size) return;
    this.#index.save(this.#savedIndex.path, this.#savedIndex.identity);
    this.#savedIndex = undefined;
  }

  #bodyOf(n: number): StoredBody | undefined {
    const offset = this.startOffset(n);
    const start = offset < 0 ? undefined : this.eventAt(offset);
    return start?.type === "step.start" ? requestBodyOf(start) : undefined;
  }

  *#chain(n: number, first: StoredBody): Generator<readonly DeltaOp[]> {
    let body = first;
    for (let step = n; "delta" in body; ) {
      yield body.delta;
      const cached = this.#bodies.get(body.base);
      const base = cached === undefined ? this.#bodyOf(body.base) : { text: cached };
      if (!base || "base64" in base || body.base >= step) {
        throw this.damaged(
          this.startOffset(step),
          `its delta is against step ${body.base}, which has no text`,
        );
      }
      step = body.base;
      body = base;
    }
    if ("text" in body) yield [body.text];
  }
}
