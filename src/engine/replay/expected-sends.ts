import { canonicalJson, type Json, tryParseJson, withoutFields } from "../../base/json.ts";
import { differsOnlyInSecrets, lengthMatching } from "../../redaction/comparison.ts";
import { comparablePlaceholders } from "../../redaction/placeholders.ts";
import type { Scrubber } from "../../redaction/scrubber.ts";
import type { Bytes, Encoded, StepSend } from "../../tape/events.ts";
import type { Tape } from "../../tape/tape.ts";
import { encodeValue } from "../../tape/values.ts";
import type { Outgoing } from "../boundary.ts";
import type { StreamEncoder } from "../kinds/step-kind.ts";
import { describeDifference, describeTextDifference } from "./difference.ts";
import type { Folders } from "./folders.ts";
import type { RecordedStep } from "./loaded-tape.ts";
import { haveSameLongNumbers } from "./matcher.ts";
import type { Volatile } from "./volatile/volatile.ts";

/** How much of a streamed body is shown around its first difference. */
const SHOWN_BYTES = 200;

/** Compares what the program sends on a served step with what the recorded program sent, in stored form. */
export interface ExpectedSends {
  /** Whether every expected message has come. A body has no messages, and so never is. */
  readonly isExhausted: boolean;
  /** Takes the next thing that the program sent. Returns a diff if the recording has something else. */
  accept(outgoing: Outgoing): string | undefined;
  /** Whether the program has sent all that the recorded one had by `event`. */
  hasReached(event: StepSend): boolean;
  /** The step is over. Returns a diff for anything that could not be compared before. */
  finish(): string | undefined;
}

interface MessageRules {
  scrubber: Scrubber;
  ignoreFields: readonly string[];
  folders: Folders;
  volatile: Volatile;
}

/** Whole messages, each matched by meaning. */
export class ExpectedMessages implements ExpectedSends {
  readonly #step: RecordedStep;
  readonly #remaining: Set<StepSend>;
  readonly #rules: MessageRules;
  readonly #isExpected: (event: StepSend) => boolean;

  /** `isExpected` leaves out the messages of tools that are skipped. */
  constructor(
    step: RecordedStep,
    events: StepSend[],
    rules: MessageRules,
    isExpected: (event: StepSend) => boolean,
  ) {
    this.#step = step;
    this.#remaining = new Set(events);
    this.#rules = rules;
    this.#isExpected = isExpected;
  }

  get isExhausted(): boolean {
    return this.#next() === undefined;
  }

  accept(outgoing: Outgoing): string | undefined {
    const { scrubber, ignoreFields, volatile } = this.#rules;
    const value = outgoing.type === "data" ? outgoing.bytes : outgoing.value;
    const actual = encodeValue(value ?? null, { mapText: scrubber.scrub });
    const next = this.#next();
    if (!next) return describeDifference("", this.#meaning(actual));

    const recorded = next.value ?? null;
    const comparison = volatile.compareRequests(this.#step, this.#meaning(recorded), this.#meaning(actual));
    const { recorded: before, actual: now } = comparison;
    const [was, is] = [canonicalJson(before), canonicalJson(now)];
    if (was !== is && !differsOnlyInSecrets(was, is, scrubber)) return describeDifference(before, now);
    if (ignoreFields.length === 0 && !haveSameLongNumbers(String(recorded), String(actual))) {
      return describeTextDifference(String(recorded), String(actual));
    }
    volatile.accept(comparison, this.#step.start.n);
    this.#remaining.delete(next);
    return undefined;
  }

  hasReached(event: StepSend): boolean {
    if (!this.#isExpected(event)) this.#remaining.delete(event);
    return !this.#remaining.has(event);
  }

  finish(): undefined {}

  #next(): StepSend | undefined {
    for (const event of this.#remaining) if (this.#isExpected(event)) return event;
    return undefined;
  }

  #meaning(stored: Encoded): Json {
    const { folders, ignoreFields } = this.#rules;
    if (typeof stored !== "string") return folders.comparableValue(stored);
    const text = folders.comparable(comparablePlaceholders(stored));
    return withoutFields(tryParseJson(text) ?? text, ignoreFields);
  }
}

/** A streamed body, matched byte for byte however it is cut into pieces. */
export class ExpectedBody implements ExpectedSends {
  readonly isExhausted = false;
  readonly #encoder: StreamEncoder;
  readonly #tape: Tape;
  readonly #scrubber: Scrubber;
  /** Last first. */
  readonly #uncompared: StepSend[];
  /** By event, how many bytes the recorded program had sent. */
  readonly #lengths = new Map<StepSend, number>();
  readonly #wasEnded: boolean;
  #expected: Buffer = Buffer.alloc(0);
  #compared = 0;
  #held = 0;
  #hasEnded = false;

  constructor(events: StepSend[], encoder: StreamEncoder, tape: Tape, scrubber: Scrubber) {
    this.#scrubber = scrubber;
    this.#encoder = encoder;
    this.#tape = tape;
    this.#uncompared = events.toReversed();
    this.#wasEnded = events.at(-1)?.end === true;
    let length = 0;
    for (const event of events) {
      length += this.#bytesOf(event).length;
      this.#lengths.set(event, length + (event.held ?? 0));
    }
    // What was held may be a secret, whose placeholder is shorter.
    for (const [event, sent] of this.#lengths) this.#lengths.set(event, Math.min(sent, length));
  }

  accept(outgoing: Outgoing): string | undefined {
    if (outgoing.type === "data") return this.#compare(this.#encoder.push(outgoing.bytes));
    this.#hasEnded = true;
    return this.finish() ?? (this.#refill() ? diffOf(this.#expected, Buffer.alloc(0)) : undefined);
  }

  hasReached(event: StepSend): boolean {
    return this.#hasEnded || (!event.end && this.#compared + this.#held >= (this.#lengths.get(event) ?? 0));
  }

  finish(): string | undefined {
    return this.#compare(this.#encoder.flush() ?? {});
  }

  #compare(piece: Bytes): string | undefined {
    let actual = this.#bytesOf(piece);
    this.#compared += actual.length;
    this.#held = piece.held ?? 0;
    while (actual.length > 0 && this.#refill()) {
      const length = Math.min(actual.length, this.#expected.length);
      if (actual.compare(this.#expected, 0, length, 0, length) !== 0) return this.#compareAsText(actual);
      actual = actual.subarray(length);
      this.#expected = this.#expected.subarray(length);
    }
    // Where the server answered first, the recording does not say how the body would have gone on.
    return actual.length > 0 && this.#wasEnded ? diffOf(Buffer.alloc(0), actual) : undefined;
  }

  /** A piece never ends inside a secret, so the rest of one can be compared with what has placeholders in it. */
  #compareAsText(actual: Buffer): string | undefined {
    while (this.#expected.length < actual.length + SHOWN_BYTES && this.#uncompared.length > 0)
      this.#expected = Buffer.concat([this.#expected, this.#bytesOf(this.#uncompared.pop() ?? {})]);
    const recorded = this.#expected.toString();
    const length = lengthMatching(recorded, actual.toString(), this.#scrubber);
    if (length === undefined) return diffOf(this.#expected, actual);
    const matched = Buffer.byteLength(recorded.slice(0, length));
    this.#compared += matched - actual.length;
    this.#expected = this.#expected.subarray(matched);
    return undefined;
  }

  /** False once the recorded body is used up. */
  #refill(): boolean {
    while (this.#expected.length === 0) {
      const next = this.#uncompared.pop();
      if (!next) return false;
      this.#expected = this.#bytesOf(next);
    }
    return true;
  }

  #bytesOf({ text, base64 }: Bytes): Buffer {
    return this.#tape.bytesOf({ text: text && comparablePlaceholders(text), base64 });
  }
}

function diffOf(recorded: Buffer, actual: Buffer): string {
  let at = 0;
  while (at < recorded.length && recorded[at] === actual[at]) at++;
  const around = (bytes: Buffer) => bytes.toString("utf8", Math.max(0, at - SHOWN_BYTES), at + SHOWN_BYTES);
  return (
    describeTextDifference(around(recorded), around(actual)) || "The bodies differ in bytes that are not text"
  );
}
