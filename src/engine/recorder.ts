import { isUtf8 } from "node:buffer";
import { messageOf } from "../base/errors.ts";
import type { JsonObject } from "../base/json.ts";
import { BodyEncoder } from "../redaction/body-encoder.ts";
import { storedResponseHeaders, storedUrl } from "../redaction/credentials.ts";
import { HeldEvents } from "../redaction/held-events.ts";
import { RandomBytes } from "../redaction/random-bytes.ts";
import { isIdLabel, scrubEvent } from "../redaction/scrub-event.ts";
import type { Scrubber } from "../redaction/scrubber.ts";
import type { Secret } from "../redaction/secrets.ts";
import { StreamScrubber, streamKindOf } from "../redaction/stream-scrubber.ts";
import {
  type Annotation,
  type Encoded,
  headerOf,
  type ReadsEvent,
  type RunEnd,
  type StdinEvent,
  type StepEnd,
  type TapeEvent,
  type Untimed,
} from "../tape/events.ts";
import { encodeValue } from "../tape/values.ts";
import type {
  Call,
  Data,
  Delivery,
  Ending,
  Outgoing,
  Output,
  PatchedRequest,
  ResponseHead,
} from "./boundary.ts";
import type { StepKind, StreamEncoder } from "./kinds/step-kind.ts";
import type { LiveTape, TapeSink } from "./tape-sink.ts";

const READS_PER_EVENT = 1000;
/** The most compressed bytes of one response that are kept beside its text. */
export const MAX_ENCODED_BYTES = 1_000_000;

/** As much of a step as the recorder needs. */
interface Recordable {
  n: number;
  call: Call;
  kind: StepKind;
  parent: { n: number } | undefined;
}

interface OpenResponse {
  body: StreamScrubber;
  /** The compressed form of each chunk so far. It is dropped once it is too long, or may hide a secret. */
  encoded: Uint8Array[] | undefined;
  encodedBytes: number;
}

/** Turns what happens into events in stored form. No method throws: a fault ends the recording, not the run. */
export class Recorder {
  readonly sink: TapeSink;
  readonly randomBytes: RandomBytes;
  readonly #scrubber: Scrubber;
  #bodies: BodyEncoder;
  readonly #events: HeldEvents;
  readonly #uploads = new Map<number, StreamEncoder>();
  readonly #responses = new Map<number, OpenResponse>();
  /** By step, then by descriptor. */
  readonly #outputs = new Map<number, Map<number, StreamScrubber>>();
  readonly #stdio: Record<"stdin" | "stdout", StreamScrubber>;
  /** What goes with the input that is still held when the run ends. */
  #lastRead: Pick<StdinEvent, "step" | "mode"> = {};
  readonly #blobs = new Set<string>();
  /** Reads wait here until the next event, so that a loop of them is one line. */
  readonly #reads = new Map<string, ReadsEvent>();
  /** The secrets that were proved while an event was being made. That event may hold them too. */
  readonly #proven: Secret[] = [];
  /** How many events are being made. A getter of a stored value may cause another. */
  #depth = 0;

  constructor(sink: TapeSink, scrubber: Scrubber) {
    this.sink = sink;
    this.#scrubber = scrubber;
    this.#bodies = new BodyEncoder(scrubber);
    this.#events = new HeldEvents((event) => {
      this.#reveal(event);
      sink.append(event);
    }, scrubber);
    this.randomBytes = new RandomBytes(scrubber.secrets);
    const { live } = sink;
    if (live) {
      scrubber.secrets.onSearched = (text) => live.noteText(text);
      live.onDue = () => this.removeLateSecrets();
    }
    scrubber.secrets.onProven = (secret) => {
      if (!sink.isEmpty) live?.noteSecret(secret);
      if (this.#depth > 0) this.#proven.push(secret);
      else sink.removeLater(secret);
      this.randomBytes.usedInSecret(secret.value);
    };
    this.#stdio = {
      stdin: new StreamScrubber(scrubber, "text"),
      stdout: new StreamScrubber(scrubber, "text"),
    };
  }

  write(event: Untimed<TapeEvent>): void {
    this.#flushReads();
    this.#events.append(Object.assign({ type: event.type, t: this.sink.elapsed() }, event) as TapeEvent);
  }

  start({ n, call, kind, parent }: Recordable, isReused: boolean, patched: PatchedRequest | undefined): void {
    this.#safely(() => {
      const scrubber = this.#scrubber;
      const { start } = kind.store(call, { n, scrubber, bodies: this.#bodies, patched });
      const common = { type: "step.start", n, parent: parent?.n, reused: isReused || undefined } as const;
      this.write(Object.assign(common, start));
      if (kind.upload?.isStreamed(call)) this.#uploads.set(n, kind.upload.encoder(call, scrubber));
    });
  }

  /** `tool` is the tool step whose code sent it, where that is not the one that the step was started in. */
  send({ n }: Recordable, outgoing: Outgoing, tool: number | undefined): void {
    this.#safely(() => {
      const type = "step.send";
      if (outgoing.type === "data")
        return this.write({ type, n, ...this.#uploads.get(n)?.push(outgoing.bytes) });
      const value = outgoing.value === undefined ? undefined : this.encode(outgoing.value);
      if (outgoing.type === "value") return this.write({ type, n, tool, value });
      this.write({ type, n, tool, value, ...this.#uploads.get(n)?.flush(), end: true });
      this.#uploads.delete(n);
    });
  }

  deliver(step: Recordable, delivery: Delivery): void {
    const { n } = step;
    this.#safely(() => {
      switch (delivery.type) {
        case "response":
          return this.#response(step, delivery);
        case "data":
          return this.#data(n, delivery);
        case "output":
          return this.#output(n, delivery);
        case "iterator":
          return this.write({
            type: "step.iterator",
            n,
            async: delivery.async,
            awaited: delivery.awaited || undefined,
          });
        case "value":
          return this.#value(step, delivery.value);
        case "end":
          return this.#end(step, delivery);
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
      const scrubbed = JSON.stringify(annotation, (key, value: unknown) => {
        if (typeof value !== "string") return value;
        return isIdLabel(annotation, key)
          ? this.#scrubber.scrubLabel(value)
          : this.#scrubber.scrub(value, key);
      });
      this.write({ ...(JSON.parse(scrubbed) as Annotation), step });
    });
  }

  stdout(bytes: Uint8Array): void {
    this.#safely(() => this.write({ type: "stdout", ...this.#stdio.stdout.push(bytes) }));
  }

  /** `null` is the end of input. */
  stdin(
    bytes: Uint8Array | null,
    step: number | undefined,
    typed?: Pick<StdinEvent, "mode" | "shown">,
  ): void {
    this.#safely(() => {
      const stream = this.#stdio.stdin;
      this.#lastRead = { step, mode: typed?.mode };
      this.write({
        type: "stdin",
        step,
        ...typed,
        ...(bytes ? stream.push(bytes) : { ...stream.flush(), end: true }),
      });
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

  /** Deals with the secrets that were just proved. Each event ends in this. */
  removeLateSecrets(): void {
    this.#safely(() => {});
  }

  close(end: Untimed<RunEnd>): void {
    this.#safely(() => {
      for (const n of [...this.#uploads.keys(), ...this.#responses.keys(), ...this.#outputs.keys()])
        this.#flushBodies(n);
      for (const type of ["stdin", "stdout"] as const) {
        const rest = this.#stdio[type].flush();
        if (rest) this.write({ type, ...(type === "stdin" && this.#lastRead), ...rest });
      }
      this.#flushReads();
      this.#events.release();
      this.#reveal(end);
    });
    this.sink.close(end);
  }

  #response(
    { n, call, kind }: Recordable,
    { status, statusText, headers, redirectedTo, interim }: ResponseHead,
  ): void {
    this.#responses.set(n, {
      body: new StreamScrubber(this.#scrubber, streamKindOf(headerOf(headers, "content-type"))),
      // An SDK only parses a model's reply, so its compressed form would be wasted space.
      encoded: kind.callsModel?.(call) ? undefined : [],
      encodedBytes: 0,
    });
    this.write({
      type: "step.response",
      n,
      status,
      statusText,
      headers: storedResponseHeaders(headers, this.#scrubber),
      redirectedTo: redirectedTo && storedUrl(redirectedTo, this.#scrubber),
      interim: interim?.map((head) => ({
        ...head,
        headers: storedResponseHeaders(head.headers, this.#scrubber),
      })),
    });
  }

  #data(n: number, { bytes, encoded, coding }: Data): void {
    const response = this.#responses.get(n);
    if (!response) return;
    response.encodedBytes += encoded?.length ?? 0;
    if (!encoded || response.encodedBytes > MAX_ENCODED_BYTES) response.encoded = undefined;
    else response.encoded?.push(encoded);
    this.write({ type: "step.receive", n, coding, ...response.body.push(bytes) });
  }

  #output(n: number, { fd, bytes, isLast, tool }: Output): void {
    const streams = this.#outputs.get(n) ?? new Map<number, StreamScrubber>();
    const stream = streams.get(fd) ?? new StreamScrubber(this.#scrubber, "text");
    this.#outputs.set(n, streams.set(fd, stream));
    const stored = isLast ? { ...stream.flush(bytes), end: true as const } : stream.push(bytes);
    this.write({ type: "step.receive", n, fd, tool, ...stored });
  }

  #value(step: Recordable, value: unknown): void {
    const { n } = step;
    const isText = typeof value === "string" || (Buffer.isBuffer(value) && isUtf8(value));
    if (!isText || !step.kind.callsModel?.(step.call))
      return this.write({ type: "step.receive", n, value: this.#result(step, value) });
    this.#flushReads();
    const t = this.sink.elapsed();
    this.#events.appendMessage(n, value.toString(), (text) => ({
      type: "step.receive",
      t,
      n,
      value: this.#result(step, typeof value === "string" ? text : Buffer.from(text)),
    }));
  }

  #end(step: Recordable, ending: Ending): void {
    const { outcome, value, trailers } = ending;
    const response = this.#responses.get(step.n);
    this.#flushBodies(step.n);
    const end: Untimed<StepEnd> = { type: "step.end", n: step.n, outcome };
    if (ending.sync) end.sync = true;
    if (ending.injected) end.injected = true;
    if (outcome === "error" || outcome === "aborted") end.error = this.encode(value);
    else if (outcome === "ok" && "value" in ending) end.result = this.#result(step, value);
    if (trailers?.length) end.trailers = storedResponseHeaders(trailers, this.#scrubber);
    if (response) end.encoded = this.#encodedWithoutSecrets(response);
    this.write(end);
  }

  /** The bytes are searched too, for what no decoder gives out: a gzip file name, or the end of a body cut short. */
  #encodedWithoutSecrets({ encoded, body }: OpenResponse): string[] | undefined {
    if (!encoded?.length || !body.isUnchanged) return undefined;
    const raw = Buffer.concat(encoded).toString("latin1");
    if (this.#scrubber.redact(raw) !== raw) return undefined;
    return encoded.map((chunk) => Buffer.from(chunk).toString("base64"));
  }

  #result({ call }: Recordable, value: unknown): Encoded {
    const name = "name" in call ? call.name : call.kind;
    return encodeValue(value, {
      mapText: this.#scrubber.scrub,
      onUnstorable: (what) =>
        this.sink.warn(
          `"${name}" returned a value that cannot be stored (${what}); replay gives a marker in its place.`,
        ),
    });
  }

  #flushBodies(n: number): void {
    const unsent = this.#uploads.get(n)?.flush();
    const unread = this.#responses.get(n)?.body.flush();
    this.#uploads.delete(n);
    this.#responses.delete(n);
    if (unsent) this.write({ type: "step.send", n, ...unsent });
    if (unread) this.write({ type: "step.receive", n, ...unread });
    for (const [fd, stream] of this.#outputs.get(n) ?? []) {
      const rest = stream.flush();
      if (rest) this.write({ type: "step.receive", n, fd, ...rest });
    }
    this.#outputs.delete(n);
  }

  #flushReads(): void {
    if (this.#reads.size === 0) return;
    for (const batch of this.#reads.values()) this.#events.append(this.#withoutNewSecrets(batch));
    this.#reads.clear();
  }

  /** A random value may have been used as a key or a token since it was read. */
  #withoutNewSecrets(batch: ReadsEvent): ReadsEvent {
    if (typeof batch.values[0] === "number") return batch;
    return scrubEvent(batch as unknown as JsonObject, this.#scrubber.forStoredText) as unknown as ReadsEvent;
  }

  #reveal(event: Untimed<TapeEvent> & { t?: number }): void {
    for (const read of this.randomBytes.shownBy(event))
      this.sink.append({ type: "revealed", t: event.t ?? this.sink.elapsed(), ...read });
  }

  #scrubTape(live: LiveTape): void {
    this.#flushReads();
    this.#events.release();
    if (!live.scrub()) return;
    // A delta would copy from text that has changed, and a compressed form would hold what was taken out.
    this.#bodies = new BodyEncoder(this.#scrubber);
    for (const response of this.#responses.values()) response.encoded = undefined;
  }

  #safely(record: () => void): void {
    if (!this.sink.isWorking) return;
    this.#depth++;
    try {
      record();
      if (this.#depth === 1 && this.sink.live?.isDue) this.#scrubTape(this.sink.live);
    } catch (error) {
      this.sink.fail(messageOf(error));
    }
    if (--this.#depth === 0) for (const secret of this.#proven.splice(0)) this.sink.removeLater(secret);
  }
}
