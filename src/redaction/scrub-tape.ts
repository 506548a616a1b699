import { isRecord, type Json, type JsonObject, tryParseJson } from "../base/json.ts";
import { hashBlob } from "../tape/blobs.ts";
import { lines } from "../tape/bytes.ts";
import { diffText } from "../tape/delta.ts";
import { type Bytes, type HeaderList, headerOf, type StepStart, type TapeEvent } from "../tape/events.ts";
import { hashOf } from "../tape/files.ts";
import type { Tape } from "../tape/tape.ts";
import { maskInBase64, maskSecrets } from "./binary.ts";
import { BodyEncoder } from "./body-encoder.ts";
import { HeldEvents } from "./held-events.ts";
import { scrubEvent } from "./scrub-event.ts";
import type { Scrubber } from "./scrubber.ts";
import { type StreamKind, StreamScrubber, streamKindOf } from "./stream-scrubber.ts";

/**
 * Scrubs a tape that is already written, of any format. It reads lines rather than known events, so that an event of
 * any type is covered. Only three things need more than `scrubEvent`: deltas, streams and blobs.
 */
export class TapeScrub {
  readonly #tape: Tape;
  readonly #scrubber: Scrubber;
  /** By stream, how many events it has, so that its last one can take what was held back. */
  readonly #lengths = new Map<string, number>();
  /** The hashes of the blobs that are the bytes of a stored value. */
  readonly #byteBlobs = new Set<string>();

  constructor(tape: Tape, scrubber: Scrubber) {
    this.#tape = tape;
    this.#scrubber = scrubber.forStoredText;
  }

  /**
   * Learns the credentials on the tape, and returns whether scrubbing would change an event from up to `until`
   * milliseconds. It must come before `lines`. It yields after each event, so that a caller can pause.
   */
  *survey({ until = Infinity } = {}): Generator<void, boolean> {
    const { secrets } = this.#scrubber;
    this.#lengths.clear();
    for (const { event, line } of this.#events(until)) {
      secrets.reserveNames(line);
      for (const [hash] of line.matchAll(/(?<="base64":"<blob:)\w+/g)) this.#byteBlobs.add(hash);
      const stream = streamOf(event);
      if (stream) this.#lengths.set(stream, (this.#lengths.get(stream) ?? 0) + 1);
      yield;
    }
    // A value that is learned here changes the event that gave it away, so one pass is enough to tell.
    const pass = new Pass(this.#tape, this.#scrubber, this.#lengths, this.#byteBlobs);
    for (const { event } of this.#events(until)) {
      pass.add(event);
      yield;
    }
    pass.finish();
    return pass.hasChanged;
  }

  /**
   * The scrubbed tape, without line feeds. It needs a survey of the whole tape. `newHashes` has the file contents
   * outside the tape that were scrubbed, by their old hashes. Those on the tape are added to it.
   */
  *lines(newHashes = new Map<string, string>()): Generator<string> {
    const pass = new Pass(this.#tape, this.#scrubber, this.#lengths, this.#byteBlobs);
    pass.newHashes = newHashes;
    for (const { event } of this.#events(Infinity)) yield* pass.add(event).map((one) => JSON.stringify(one));
    yield* pass.finish().map((one) => JSON.stringify(one));
  }

  *#events(until: number): Generator<{ event: JsonObject; line: string }> {
    for (const { bytes, offset, isWhole } of lines(this.#tape.bytes)) {
      const line = bytes.toString().trim();
      const event = tryParseJson(line);
      if (!isRecord(event) && isWhole && line !== "")
        throw this.#tape.damaged(offset, "the line is not an event");
      if (!isRecord(event)) continue;
      if (Number(event.t) > until) return;
      yield { event, line };
    }
  }
}

/** The JSON of an event, with each file content that was scrubbed under its new hash. */
export function withNewHashes(json: string, newHashes: ReadonlyMap<string, string>): string {
  if (newHashes.size === 0) return json;
  return json.replace(/(?<="hash":"|"joins":\["(?:\w+",")?)\w+/g, (hash) => newHashes.get(hash) ?? hash);
}

/** Names the stream that an event holds a piece of. A command has two, and each file's content is one of its own. */
function streamOf(event: JsonObject): string | undefined {
  const isPiece = typeof event.text === "string" || typeof event.base64 === "string" || "held" in event;
  return isPiece ? [event.type, event.n, event.fd, event.hash].join(" ") : undefined;
}

/** One reading of a tape, from its first event on. */
class Pass {
  hasChanged = false;
  /** A scrubbed content gets a new hash, since a guess at its secret could be checked against the old one. */
  newHashes = new Map<string, string>();
  readonly #contents = new Set<string>();
  readonly #tape: Tape;
  readonly #scrubber: Scrubber;
  readonly #remaining: Map<string, number>;
  readonly #byteBlobs: ReadonlySet<string>;
  /** By the hash of a blob that holds a secret, what takes the place of its marker. */
  readonly #dirtyBlobs = new Map<string, string>();
  readonly #bodies: BodyEncoder;
  readonly #streams = new Map<string, StreamScrubber>();
  /** By step, the kinds of its request and its response. */
  readonly #kinds = new Map<string, StreamKind>();
  readonly #changedSteps = new Set<Json | undefined>();
  readonly #ready: TapeEvent[] = [];
  readonly #held: HeldEvents;

  constructor(tape: Tape, scrubber: Scrubber, lengths: Map<string, number>, byteBlobs: ReadonlySet<string>) {
    this.#tape = tape;
    this.#scrubber = scrubber;
    this.#remaining = new Map(lengths);
    this.#byteBlobs = byteBlobs;
    this.#bodies = new BodyEncoder(scrubber);
    this.#held = new HeldEvents((event) => this.#ready.push(event), scrubber);
  }

  /** Returns the events that are ready to be written. */
  add(event: JsonObject): TapeEvent[] {
    const { type, n, value } = event;
    if (Array.isArray(event.headers)) {
      const kind = streamKindOf(headerOf(event.headers as HeaderList, "content-type"));
      this.#kinds.set(`${type === "step.start" ? "request" : "response"} ${n}`, kind);
    }
    if (type === "blob") this.#addBlob(event);
    else if (type === "file.content") this.#addContent(event);
    else if (type === "step.receive" && typeof value === "string")
      this.#held.appendMessage(Number(n), value, (text) => this.#scrubbed({ ...event, value: text }));
    else this.#held.append(this.#scrubbed(event));
    return this.#ready.splice(0);
  }

  finish(): TapeEvent[] {
    this.#held.release();
    return this.#ready.splice(0);
  }

  /** A blob with a known secret is put back into the texts that refer to it, where the secret gets its placeholder. */
  #addBlob(event: JsonObject): void {
    const [hash, original] = [String(event.hash), String(event.data)];
    const data = this.#byteBlobs.has(hash) ? maskInBase64(original, this.#scrubber) : original;
    if (this.#scrubber.secrets.areIn(data)) {
      this.#dirtyBlobs.set(hash, data);
    } else {
      const newHash = data === original ? hash : hashBlob(data);
      if (newHash !== hash) this.#dirtyBlobs.set(hash, `<blob:${newHash}>`);
      this.#held.append({ ...event, hash: newHash, data } as unknown as TapeEvent);
    }
    this.hasChanged ||= this.#dirtyBlobs.has(hash);
  }

  #addContent(event: JsonObject): void {
    const content = this.#scrubbed(event) as Extract<TapeEvent, { type: "file.content" }>;
    if (content.text !== undefined && content.text !== event.text) {
      content.hash = hashOf(Buffer.from(content.text));
      this.newHashes.set(String(event.hash), content.hash);
    }
    // Two versions of a file may have differed only in a secret.
    if (!this.#contents.has(content.hash)) this.#held.append(content);
    this.#contents.add(content.hash);
  }

  #scrubbed(event: JsonObject): TapeEvent {
    const stream = streamOf(event);
    const hasBody = event.type === "step.start" && (event.kind === "http" || event.kind === "model");
    const apart = [...(stream ? ["text", "base64", "held"] : []), ...(hasBody ? ["body", "sent"] : [])];
    const rest = Object.fromEntries(Object.entries(event).filter(([field]) => !apart.includes(field)));

    const before = JSON.stringify(rest);
    const scrubbed = scrubEvent(
      JSON.parse(this.#withDirtyBlobs(withNewHashes(before, this.newHashes))) as JsonObject,
      this.#scrubber,
    );
    this.hasChanged ||= JSON.stringify(scrubbed) !== before;
    // A response's compressed form would still hold what was taken out of its text.
    if (this.#changedSteps.has(event.n)) delete scrubbed.encoded;
    const piece = stream && this.#piece(stream, event);
    const bodies = hasBody && this.#request(event as unknown as StepStart);
    return Object.assign(scrubbed, piece, bodies) as unknown as TapeEvent;
  }

  #piece(key: string, event: JsonObject): Bytes {
    const { text = "", base64, held = 0 } = event as Bytes;
    const kind = this.#kinds.get(`${event.type === "step.send" ? "request" : "response"} ${event.n}`);
    const stream = this.#streams.get(key) ?? new StreamScrubber(this.#scrubber, kind ?? "text");
    const remaining = (this.#remaining.get(key) ?? 1) - 1;
    this.#remaining.set(key, remaining);
    if (remaining > 0) this.#streams.set(key, stream);
    else this.#streams.delete(key);

    const bytes =
      base64 === undefined ? Buffer.from(this.#withDirtyBlobs(text)) : Buffer.from(base64, "base64");
    const piece = remaining > 0 ? stream.push(bytes) : (stream.flush(bytes) ?? {});
    if (!stream.isUnchanged) this.#changedSteps.add(event.n);
    this.hasChanged ||= !stream.isUnchanged;
    return { ...piece, held: held + (piece.held ?? 0) || undefined };
  }

  /** A secret may lie across the edge of a delta's copy, so each body is rebuilt, scrubbed and encoded again. */
  #request(start: StepStart): object {
    const stored = "body" in start ? start.body : undefined;
    if (stored && "base64" in stored) {
      const base64 = maskSecrets(Buffer.from(stored.base64, "base64"), this.#scrubber).toString("base64");
      this.hasChanged ||= base64 !== stored.base64;
      return { body: { base64 } };
    }
    const original = stored && this.#tape.requestText(start.n);
    if (original === undefined) return {};
    const { body, text } = this.#bodies.encode(start.n, this.#withDirtyBlobs(original));
    this.hasChanged ||= text !== original;
    if (start.kind !== "http" || !start.sent) return { body };

    const wasSent = this.#tape.sentText(start) ?? "";
    const [url, sent] = [start.sent.url, this.#withDirtyBlobs(wasSent)].map(this.#scrubber.redact);
    this.hasChanged ||= url !== start.sent.url || sent !== wasSent;
    return { body, sent: { url, body: { base: start.n, delta: diffText(text, sent ?? "") } } };
  }

  #withDirtyBlobs(text: string): string {
    if (this.#dirtyBlobs.size === 0) return text;
    return text.replace(/<blob:(\w+)>/g, (marker, hash: string) => this.#dirtyBlobs.get(hash) ?? marker);
  }
}
