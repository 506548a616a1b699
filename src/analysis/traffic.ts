import { isUtf8 } from "node:buffer";
import { isRecord } from "../base/json.ts";
import type { Bytes, StepReceive, StepSend } from "../tape/events.ts";
import type { Tape } from "../tape/tape.ts";
import { tagOf } from "../tape/values.ts";
import type { Direction, RawBody, Traffic, TrafficMessage } from "./types.ts";

/** Views of `step.send` and `step.receive` events: the messages of a socket, and streamed request bodies. */

/** A view holds this many messages from the start of a step, and as many from its end. */
const MESSAGES_PER_END = 100;
const MAX_MESSAGE_LENGTH = 20_000;

export type MessageEvent = StepSend | StepReceive;

/** Counts a step's messages and keeps the first and the last, in bounded memory. */
export class TrafficLog {
  readonly #counts = { sent: 0, received: 0 };
  readonly #first: TrafficMessage[] = [];
  readonly #last: TrafficMessage[] = [];
  #events = 0;

  add(tape: Tape, event: MessageEvent): void {
    const message = truncated(messageOf(tape, event, ++this.#events));
    if (!message.end) this.#counts[message.direction]++;
    (this.#first.length < MESSAGES_PER_END ? this.#first : this.#last).push(message);
    if (this.#last.length > MESSAGES_PER_END) this.#last.shift();
  }

  /** `undefined` if nothing was sent or received. */
  view(): Traffic | undefined {
    if (this.#events === 0) return undefined;
    const messages = [...this.#first, ...this.#last];
    return { ...this.#counts, messages, omitted: this.#events - messages.length };
  }
}

/** Every message of step `n` at full length, read one at a time. */
export function* readMessages(tape: Tape, n: number): Generator<TrafficMessage> {
  let number = 0;
  for (const event of tape.eventsOfStep(n)) {
    const isEmptyOutput =
      event.type === "step.receive" && event.fd !== undefined && !event.text && !event.base64;
    if (isEmptyOutput) continue;
    if (event.type === "step.send" || event.type === "step.receive") yield messageOf(tape, event, ++number);
  }
}

/** The text that a search looks in. Binary content has none. */
export function searchedText(event: MessageEvent): string {
  const { text, value } = contentOf(event);
  return text ?? (value === undefined ? "" : JSON.stringify(value));
}

/** The body of a streamed request, one piece at a time. */
export function* streamedBody(tape: Tape, n: number): Generator<Buffer> {
  for (const event of tape.eventsOfStep(n)) {
    if (event.type !== "step.send") continue;
    yield tape.bytesOf(event);
    if (event.end) return;
  }
}

/** The first `limit` bytes of a streamed request's body. */
export function readStreamedBody(tape: Tape, n: number, limit: number): RawBody {
  const kept: Buffer[] = [];
  let size = 0;
  for (const piece of streamedBody(tape, n)) {
    if (size < limit) kept.push(piece);
    size += piece.length;
  }
  const bytes = Buffer.concat(kept, Math.min(size, limit));
  if (size <= limit) return bodyOf(bytes);
  // The limit may fall inside a character, which has at most four bytes.
  const ends = [0, 1, 2, 3].map((back) => bytes.subarray(0, limit - back));
  const shown = ends.find((end) => isUtf8(end)) ?? bytes;
  return { ...bodyOf(shown), omittedBytes: size - shown.length };
}

export function bodyOf(bytes: Buffer): RawBody {
  return isUtf8(bytes) ? { text: bytes.toString() } : { base64: bytes.toString("base64") };
}

function messageOf(tape: Tape, event: MessageEvent, number: number): TrafficMessage {
  const direction: Direction = event.type === "step.send" ? "sent" : "received";
  const content = contentOf(event);
  const { text, base64, value } = content;
  const bytes =
    base64 === undefined
      ? Buffer.byteLength(tape.expand(text ?? JSON.stringify(value) ?? ""))
      : Buffer.byteLength(tape.expand(base64), "base64");
  const isEnd = event.type === "step.send" && event.end;
  return { number, direction, atMs: event.t, bytes, ...content, ...(isEnd && { end: true }) };
}

function contentOf(event: MessageEvent): Pick<TrafficMessage, "text" | "base64" | "value"> {
  const { value } = event;
  if (value === undefined) return bytesIn(event);
  if (typeof value === "string") return { text: value };
  return isRecord(value) && tagOf(value) === "bytes" && !("latin1" in value) ? bytesIn(value) : { value };
}

function bytesIn({ text, base64 }: { [Field in keyof Bytes]: unknown }) {
  if (typeof base64 === "string") return { base64 };
  return typeof text === "string" ? { text } : {};
}

function truncated(message: TrafficMessage): TrafficMessage {
  const { text, base64, value, ...rest } = message;
  const whole = text ?? base64 ?? JSON.stringify(value) ?? "";
  if (whole.length <= MAX_MESSAGE_LENGTH) return message;
  // Copied, because a slice would keep the whole text in memory.
  const start = Buffer.from(whole.slice(0, MAX_MESSAGE_LENGTH)).toString();
  return { ...rest, [base64 === undefined ? "text" : "base64"]: start, truncated: true };
}
