import { isUtf8 } from "node:buffer";
import { messageOf } from "../base/errors.ts";
import { BodyEncoder } from "../redaction/body-encoder.ts";
import { storedRequestHeaders, storedResponseHeaders, storedUrl } from "../redaction/credentials.ts";
import type { Scrubber } from "../redaction/scrubber.ts";
import { maskSecrets, StreamScrubber, streamKindOf } from "../redaction/stream-scrubber.ts";
import { diffText } from "../tape/delta.ts";
import type {
  Annotation,
  Encoded,
  HttpStart,
  RunEnd,
  StepEnd,
  StepStart,
  StoredBody,
  TapeEvent,
  Untimed,
} from "../tape/events.ts";
import { encodeValue } from "../tape/values.ts";
import {
  type Crossing,
  contentTypeOf,
  type Delivery,
  type Ending,
  type HttpCrossing,
  type SentRequest,
} from "./crossing.ts";
import type { TapeSink } from "./tape-sink.ts";

const READS_PER_EVENT = 1000;

export interface StartDetails {
  n: number;
  parent: number | undefined;
  reused: boolean;
  sent?: SentRequest | undefined;
}

/** Turns what happens into events in stored form. No method throws: a fault ends the recording, not the run. */
export class Recorder {
  readonly sink: TapeSink;
  readonly #scrubber: Scrubber;
  readonly #bodies: BodyEncoder;
  readonly #responses = new Map<number, StreamScrubber>();
  readonly #stdio: Record<"stdin" | "stdout", StreamScrubber>;
  readonly #blobs = new Set<string>();
  /** Reads wait here until the next event, so that a loop of them is one line. */
  readonly #reads = new Map<string, Extract<TapeEvent, { type: "reads" }>>();

  constructor(sink: TapeSink, scrubber: Scrubber) {
    this.sink = sink;
    this.#scrubber = scrubber;
    this.#bodies = new BodyEncoder(scrubber);
    this.#stdio = {
      stdin: new StreamScrubber(scrubber, "text"),
      stdout: new StreamScrubber(scrubber, "text"),
    };
  }

  write(event: Untimed<TapeEvent>): void {
    this.#flushReads();
    this.sink.append(Object.assign({ type: event.type, t: this.sink.elapsed() }, event) as TapeEvent);
  }

  start(crossing: Crossing, details: StartDetails): void {
    this.#safely(() => this.write(this.#startEvent(crossing, details)));
  }

  deliver(n: number, delivery: Delivery, crossing: Crossing): void {
    this.#safely(() => {
      switch (delivery.type) {
        case "response": {
          const { status, statusText, headers, redirectedTo } = delivery;
          this.#responses.set(n, new StreamScrubber(this.#scrubber, streamKindOf(contentTypeOf(headers))));
          return this.write({
            type: "step.response",
            n,
            status,
            statusText,
            headers: storedResponseHeaders(headers, this.#scrubber),
            redirectedTo: redirectedTo && storedUrl(redirectedTo, this.#scrubber),
          });
        }
        case "chunk":
          return this.write({ type: "step.receive", n, ...this.#responses.get(n)?.push(delivery.bytes) });
        case "iterator": {
          const { async, awaited } = delivery;
          return this.write({ type: "step.iterator", n, async, awaited: awaited || undefined });
        }
        case "yield":
          return this.write({ type: "step.receive", n, value: this.#result(delivery.value, crossing) });
        case "end":
          this.#flushResponse(n);
          return this.write(this.#endEvent(n, delivery, crossing));
      }
    });
  }

  read(site: string, step: number | undefined, value: Encoded): void {
    const key = `${step}:${site}`;
    const batch = this.#reads.get(key) ?? { type: "reads", t: this.sink.elapsed(), site, step, values: [] };
    this.#reads.set(key, batch);
    if (batch.values.push(value) >= READS_PER_EVENT) this.#flushReads();
  }

  annotate(annotation: Annotation, step: number | undefined): void {
    this.#safely(() => {
      const scrubbed = JSON.stringify(annotation, (_key, value: unknown) =>
        typeof value === "string" ? this.#scrubber.scrub(value) : value,
      );
      this.write({ ...(JSON.parse(scrubbed) as Annotation), step });
    });
  }

  stdout(bytes: Uint8Array): void {
    this.#safely(() => this.write({ type: "stdout", ...this.#stdio.stdout.push(bytes) }));
  }

  /** `null` is the end of input. */
  stdin(bytes: Uint8Array | null, step: number | undefined): void {
    this.#safely(() => {
      const stream = this.#stdio.stdin;
      this.write({ type: "stdin", step, ...(bytes ? stream.push(bytes) : { ...stream.flush(), end: true }) });
    });
  }

  blob(hash: string, data: string): void {
    if (this.#blobs.has(hash)) return;
    this.#blobs.add(hash);
    this.write({ type: "blob", hash, data });
  }

  /** The stored form of a value as it is now. */
  encode(value: unknown): Encoded {
    return encodeValue(value, { mapText: this.#scrubber.scrub });
  }

  close(end: Untimed<RunEnd>): void {
    this.#safely(() => {
      for (const n of this.#responses.keys()) this.#flushResponse(n);
      for (const type of ["stdin", "stdout"] as const) {
        const rest = this.#stdio[type].flush();
        if (rest) this.write({ type, ...rest });
      }
      this.#flushReads();
    });
    this.sink.close(end);
  }

  #startEvent(crossing: Crossing, details: StartDetails): Untimed<StepStart> {
    const { n, parent, sent } = details;
    const reused = details.reused || undefined;
    // Fields are written out, since spreading them would cost as much as the write to disk.
    const type = "step.start";
    if (crossing.kind !== "http") {
      const { kind, callId, via } = crossing;
      const name = this.#scrubber.redact(crossing.name);
      return { type, n, parent, reused, kind, name, args: this.encode(crossing.args), callId, via };
    }

    // Headers and URL come first: the credentials that they teach are then removed from the body.
    const headers = storedRequestHeaders(crossing.headers, this.#scrubber);
    const url = storedUrl(crossing.url, this.#scrubber);
    const { body, text } = this.#requestBody(n, crossing.body);
    const { kind, method } = crossing;
    const start: Untimed<HttpStart> = { type, n, parent, reused, kind, method, url, headers, body };
    if (!sent || text === undefined) return start;
    const delta = diffText(text, this.#scrubber.scrub(sent.body));
    return { ...start, sent: { url: storedUrl(sent.url, this.#scrubber), body: { base: n, delta } } };
  }

  #requestBody(n: number, given: HttpCrossing["body"]): { body: StoredBody | undefined; text?: string } {
    const body = textOrBytes(given);
    if (typeof body === "string") return this.#bodies.encode(n, body);
    return { body: body && binaryBody(body, this.#scrubber) };
  }

  #endEvent(n: number, { outcome, value, sync, injected }: Ending, crossing: Crossing): Untimed<StepEnd> {
    const end: Untimed<StepEnd> = {
      type: "step.end",
      n,
      outcome,
      sync: sync || undefined,
      injected: injected || undefined,
    };
    if (outcome === "error" || outcome === "aborted") end.error = this.encode(value);
    else if (outcome === "ok" && crossing.kind !== "http") end.result = this.#result(value, crossing);
    return end;
  }

  #result(value: unknown, crossing: Crossing): Encoded {
    const name = crossing.kind === "http" ? crossing.url : crossing.name;
    return encodeValue(value, {
      mapText: this.#scrubber.scrub,
      onUnstorable: (what) =>
        this.sink.warn(
          `"${name}" returned a value that cannot be stored (${what}); replay gives a marker in its place.`,
        ),
    });
  }

  #flushResponse(n: number): void {
    const rest = this.#responses.get(n)?.flush();
    this.#responses.delete(n);
    if (rest) this.write({ type: "step.receive", n, ...rest });
  }

  #flushReads(): void {
    if (this.#reads.size === 0) return;
    for (const batch of this.#reads.values()) this.sink.append(batch);
    this.#reads.clear();
  }

  #safely(record: () => void): void {
    if (this.sink.hasFailed) return;
    try {
      record();
    } catch (error) {
      this.sink.fail(messageOf(error));
    }
  }
}

/** Bytes that are valid UTF-8 are stored, and matched, as the text that they spell. */
export function textOrBytes(body: string | Uint8Array | undefined): string | Uint8Array | undefined {
  if (typeof body !== "object" || !isUtf8(body)) return body;
  return Buffer.from(body.buffer, body.byteOffset, body.byteLength).toString();
}

export function binaryBody(bytes: Uint8Array, scrubber: Scrubber): Extract<StoredBody, { base64: string }> {
  return { base64: maskSecrets(Buffer.from(bytes), scrubber).toString("base64") };
}
