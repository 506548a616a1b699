import { createHash } from "node:crypto";
import { SESSION_FIELDS } from "../analysis/labels.ts";
import { LACKS_TIMES } from "../analysis/started-at.ts";
import { mapStrings } from "../analysis/values.ts";
import { runIdFor } from "../base/ids.ts";
import { canonicalJson, type Json, type JsonObject } from "../base/json.ts";
import { BodyEncoder } from "../redaction/body-encoder.ts";
import { scrubEvent } from "../redaction/scrub-event.ts";
import { Scrubber } from "../redaction/scrubber.ts";
import { Secrets } from "../redaction/secrets.ts";
import type { Patterns } from "../redaction/user-patterns.ts";
import type {
  Annotation,
  CallStart,
  RunEnd,
  RunInput,
  RunOutput,
  StepEnd,
  TapeEvent,
  TapeHeader,
  Untimed,
} from "../tape/events.ts";
import type { FilesEvent } from "../tape/file-events.ts";
import type { ModelReply, ModelRequest } from "../tape/messages.ts";
import { decodeValue, encodedError, encodeValue } from "../tape/values.ts";
import { createHeader } from "../tape/writer.ts";
import { type CarriedEvent, withoutContents } from "./step-events.ts";

const MAX_DATE = Date.UTC(10000, 0);

export type EventSink = (event: TapeEvent) => void;

export interface ImportedRun {
  /**
   * A value that is unique to this run within its format and stays the same as the run grows, such as a trace id.
   * The run's id is derived from it, or from the run's content if it is absent.
   */
  identity?: string | undefined;
  /** For one of many runs in a source that changes in place: a value that changes when the run does. */
  revision?: string | undefined;
  name: string | null;
  tags?: string[] | undefined;
  /** Epoch milliseconds. By default the first time given to the builder. */
  startedAt?: number | undefined;
  /** Kept in the header's `origin`. */
  meta?: JsonObject | undefined;
  build(run: RunBuilder): void | Promise<void>;
}

export interface BuildOptions {
  /** Makes this run the one that counts a response, unless another run does. Returns whether it is. */
  claimResponse?: ((key: string) => boolean) | undefined;
  /** The user's own regular expressions to redact, by name. */
  redact?: Patterns | undefined;
  /** Collects the credentials that the run gives away. */
  secrets?: Secrets | undefined;
}

/** Every `at` is in epoch milliseconds, fractions allowed. Without one, an event has the time of the one before. */
interface When {
  at?: number | undefined;
}

interface StepPlace extends When {
  /** The step that this one was made in, such as the tool call that ran a sub-agent. */
  parent?: number | undefined;
}

interface Reuse {
  /** The log copied this step from one whose run counts it. */
  isReused?: boolean | undefined;
}

/** The details of a model call's HTTP exchange that a source may have. */
export interface Exchange {
  protocol?: string | undefined;
  httpStatus?: number | undefined;
  isEmbedding?: boolean | undefined;
}

export interface ModelCall extends StepPlace, Exchange, Reuse {
  request: Partial<ModelRequest>;
  provider?: string | undefined;
  /** The call saw that step's messages and reply first, and `request.messages` holds only what followed. */
  continues?: number | undefined;
}

interface Values {
  /** The values are already in the tape's encoding, as in Retake's own exports. */
  isEncoded?: boolean | undefined;
}

export interface ToolRun extends StepPlace, Values, Reuse {
  /** `tool` by default. Any kind but `model` and `http`, known to this release or not. */
  kind?: string | undefined;
  name: string;
  args: Json;
  callId?: string | undefined;
  events?: CarriedEvent[] | undefined;
}

/** An event that belongs to the run and is not part of a step. */
export type RunNote = Annotation | Untimed<RunInput | RunOutput | FilesEvent>;

interface HttpCall extends StepPlace {
  method: string;
  url: string;
  status?: number | undefined;
}

export interface Ending extends When {
  /** Makes the outcome `error`. */
  error?: { name: string; message: string } | undefined;
  outcome?: StepEnd["outcome"] | undefined;
}

export interface ToolEnding extends Ending, Values {
  result?: Json | undefined;
  /** The values of the iterator that it returned. */
  yielded?: Json[] | undefined;
}

export interface ModelEnding extends Ending {
  reply?: Partial<ModelReply> | undefined;
  costUsd?: number | undefined;
}

export function importedRunId(format: string, identity: string): string {
  return runIdFor(`${format}:${identity}`);
}

/** Sends a run's events to `sink`, and then returns its header, which depends on all of them. */
export async function buildRun(
  format: string,
  imported: ImportedRun,
  sink: EventSink,
  options: BuildOptions = {},
): Promise<TapeHeader> {
  const run = new RunBuilder(imported, sink, options);
  await imported.build(run);
  return run.finish(format);
}

/** Imported runs are never replayed, so their placeholders need not be restored. */
export function importSecrets(): Secrets {
  return new Secrets({ isRestorable: false });
}

/** Turns what an importer found into tape events. It numbers the steps, so start them in order of time. */
export class RunBuilder {
  /** These three may be changed until the run is built. */
  name: string | null;
  status: RunEnd["status"] = "completed";
  readonly meta: JsonObject;

  readonly #imported: ImportedRun;
  readonly #sink: EventSink;
  readonly #claimResponse: BuildOptions["claimResponse"];
  readonly #scrubber: Scrubber;
  readonly #bodies: BodyEncoder;
  readonly #blobs = new Set<string>();
  readonly #content = createHash("sha256");
  readonly #lacks = new Set<string>();
  readonly #models = { calls: 0, withUsage: 0, named: 0 };
  #isIncomplete = false;
  #steps = 0;
  #startedAt: number | undefined;
  #t = 0;
  #lastT = 0;

  constructor(
    imported: ImportedRun,
    sink: EventSink,
    { redact, claimResponse, secrets = importSecrets() }: BuildOptions = {},
  ) {
    this.name = imported.name;
    this.meta = { ...imported.meta };
    this.#imported = imported;
    this.#sink = sink;
    this.#claimResponse = claimResponse;
    this.#scrubber = new Scrubber({
      patterns: redact,
      secrets,
      onBlob: (hash, data) => this.#addBlob(hash, data),
    });
    this.#bodies = new BodyEncoder(this.#scrubber);
    this.noteTime(imported.startedAt);
  }

  /**
   * Whether another run counts the response with this key. A key is unique to one response within the format, and
   * the same in every copy of it. Only a run that has an `identity` may ask.
   */
  isCountedElsewhere(key: string | undefined): boolean {
    return key !== undefined && this.#claimResponse?.(key) === false;
  }

  /** Returns the step's number. A whole prompt is stored as a delta against an earlier one. */
  startModel({ request, provider, continues, parent, at, isReused, ...exchange }: ModelCall): number {
    const n = ++this.#steps;
    const { model = null, tools = [], settings = {}, messages = [] } = request;
    const text = JSON.stringify({ model, tools, settings, messages } satisfies ModelRequest);
    const body =
      continues === undefined ? this.#bodies.encode(n, text).body : { text: this.#scrubber.scrub(text) };
    this.#models.calls++;
    if (model) this.#models.named++;
    const call = { provider, protocol: exchange.protocol, embedding: exchange.isEmbedding || undefined };
    this.#emit(
      {
        type: "step.start",
        n,
        parent,
        reused: isReused || undefined,
        kind: "model",
        ...call,
        continues,
        body,
      },
      at,
    );
    this.#respond(n, exchange.httpStatus);
    return n;
  }

  endModel(n: number, { reply, costUsd, ...ending }: ModelEnding): void {
    const { id = null, model = null, parts = [], finishReason = null, usage = null } = reply ?? {};
    const error = reply?.error ?? ending.error;
    const whole: ModelReply = { id, model, parts, finishReason, usage, error };
    if (usage) this.#models.withUsage++;
    if (model) this.#models.named++;
    const price = Number.isFinite(costUsd) ? costUsd : undefined;
    this.#end(n, { ...ending, error }, { reply: this.#scrubbed(whole), costUsd: price });
  }

  /** Returns the step's number. A step that is never ended shows as open. */
  startTool({
    kind = "tool",
    name,
    args,
    callId,
    parent,
    at,
    isEncoded,
    isReused,
    events = [],
  }: ToolRun): number {
    const n = ++this.#steps;
    const call = { name: this.#scrubber.redact(name), args: this.#encoded(args, isEncoded), callId };
    this.#emit(
      {
        type: "step.start",
        n,
        parent,
        reused: isReused || undefined,
        kind: kind as CallStart["kind"],
        ...call,
      },
      at,
    );
    for (const event of events) this.#addCarried(n, event);
    return n;
  }

  endTool(n: number, { result, yielded, isEncoded, ...ending }: ToolEnding): void {
    if (yielded) this.#emit({ type: "step.iterator", n, async: true });
    for (const value of yielded ?? [])
      this.#emit({ type: "step.receive", n, value: this.#encoded(value, isEncoded) });
    this.#end(n, ending, { result: result === undefined ? undefined : this.#encoded(result, isEncoded) });
  }

  /** A request that was not a model call, known by its address alone. End it with `endTool`. */
  startHttp({ method, url, status, parent, at }: HttpCall): number {
    const n = ++this.#steps;
    this.#emit({ type: "step.start", n, parent, kind: "http", method, url: this.#scrubber.redact(url) }, at);
    this.#respond(n, status);
    return n;
  }

  /** `parent` is the tool step that it was made in. */
  annotate(annotation: RunNote, { at, parent }: StepPlace = {}): void {
    const placed = { ...this.#scrubbed(annotation), step: parent };
    this.#emit(placed, at);
  }

  /**
   * Adds to the list of what the source lacks, which users see. Missing usage, model names and times are added
   * automatically.
   */
  lack(what: string): void {
    this.#lacks.add(what);
  }

  /** The source says that some of its own data was dropped or cut off. */
  markIncomplete(): void {
    this.#isIncomplete = true;
  }

  /** Advances the run's clock to a time that has no event of its own, such as the end of the run. */
  noteTime(at: number | undefined): void {
    if (at === undefined || !(at >= 0 && at < MAX_DATE)) return;
    this.#startedAt ??= Math.floor(at);
    this.#t = Math.max(0, Math.round((at - this.#startedAt) * 1000) / 1000);
    this.#lastT = Math.max(this.#lastT, this.#t);
  }

  /** For `buildRun`. */
  finish(format: string): TapeHeader {
    this.#t = this.#lastT;
    this.#emit({ type: "run.end", status: this.status });

    const { calls, withUsage, named } = this.#models;
    if (withUsage < calls) this.lack(withUsage === 0 ? "token usage" : "token usage for some calls");
    if (calls > 0 && named === 0) this.lack("model names");
    if (this.#startedAt === undefined) this.lack(LACKS_TIMES);
    else if (this.#steps > 0 && this.#lastT === 0) this.lack(LACKS_STEP_TIMES);

    const meta = { ...this.meta };
    for (const field of SESSION_FIELDS) {
      const session = meta[field];
      if (typeof session === "string") meta[field] = this.#scrubber.forStoredText.scrubLabel(session);
    }
    const { identity, tags = [] } = this.#imported;
    const redacted = <T>(value: T) =>
      scrubEvent({ value: value as Json }, this.#scrubber.forStoredText).value as T;
    const content = () => this.#content.update(canonicalJson([this.#startedAt, this.meta])).digest("hex");
    return createHeader({
      id: importedRunId(format, identity ?? content()),
      createdAt: new Date(this.#startedAt ?? Date.now()).toISOString(),
      name: redacted(this.name),
      tags: redacted(tags),
      origin: {
        format,
        lacks: [...this.#lacks],
        incomplete: this.#isIncomplete || undefined,
        meta: Object.keys(this.meta).length > 0 ? redacted(meta) : undefined,
      },
    });
  }

  #addCarried(n: number, { at, ...event }: CarriedEvent): void {
    if (event.type === "files") {
      this.#emit({ ...mapStrings(withoutContents(event), this.#scrubber.redact), step: n }, at);
    } else if (event.type === "step.response") {
      this.noteTime(at);
      this.#respond(n, event.status);
    } else {
      const text = event.text && this.#scrubber.scrub(event.text);
      const value = event.value === undefined ? undefined : this.#encoded(event.value, true);
      const end = event.type === "step.send" && event.end === true ? { end: true as const } : {};
      this.#emit({ type: event.type, n, text, base64: event.base64, value, ...end }, at);
    }
  }

  #respond(n: number, status: number | undefined): void {
    if (status === undefined || !Number.isSafeInteger(status) || status <= 0) return;
    this.#emit({ type: "step.response", n, status, headers: [] });
  }

  #end(
    n: number,
    { error, outcome, at }: Ending,
    fields: Pick<StepEnd, "result" | "reply" | "costUsd">,
  ): void {
    const stored =
      error && encodedError(this.#scrubber.scrub(error.name), this.#scrubber.scrub(error.message));
    this.#emit(
      { type: "step.end", n, outcome: outcome ?? (error ? "error" : "ok"), error: stored, ...fields },
      at,
    );
  }

  #emit(event: Untimed<TapeEvent>, at?: number): void {
    this.noteTime(at);
    const timed = { ...event, t: this.#t } as TapeEvent;
    if (this.#imported.identity === undefined) this.#content.update(canonicalJson(timed));
    this.#sink(timed);
  }

  #addBlob(hash: string, data: string): void {
    if (this.#blobs.has(hash)) return;
    this.#blobs.add(hash);
    this.#emit({ type: "blob", hash, data });
  }

  #encoded(value: Json, isEncoded = false): Json {
    return encodeValue(isEncoded ? decodedIfValid(value) : value, { mapText: this.#scrubber.scrub });
  }

  #scrubbed<T>(value: T): T {
    return scrubEvent({ value: value as Json }, this.#scrubber).value as T;
  }
}

/** Decodes the value, so that it is validated and redacted like any other. */
function decodedIfValid(encoded: Json): unknown {
  try {
    return decodeValue(encoded);
  } catch {
    return encoded;
  }
}

/** In the `lacks` of a run that knows when it was made, but not when its steps were. */
export const LACKS_STEP_TIMES = "step times";
