import { AsyncResource } from "node:async_hooks";
import { callSafely } from "../base/warn.ts";
import { monotonicNow } from "../node/platform.ts";
import { type FinishedStep, host } from "../sdk/host.ts";
import {
  type Crossing,
  contentTypeOf,
  type Delivery,
  type Ending,
  type ResponseHead,
  type SentRequest,
} from "./crossing.ts";
import { textOrBytes } from "./recorder.ts";
import type { RecordedStep } from "./replay/script.ts";
import type { Session } from "./session.ts";

/** A boundary's side of one step. */
export interface Boundary {
  /** Really does it, and hands each result to `step.deliver`. */
  goLive(step: Step, sent: SentRequest | undefined): void;
  /** Gives the program a result, which is on the tape by now. */
  receive(delivery: Delivery): void;
  /** Whether the program has a response whose body it has not touched. */
  isUnread?(): boolean;
}

/** Reads inside a tool matter only if it is entered again, which takes inner steps. Until then they wait. */
const MAX_WAITING_NOTES = 256;

/** One crossing, from the program's call to its last result. */
export class Step {
  readonly crossing: Crossing;
  readonly parent: Step | undefined;
  /** 0 until it has begun. */
  n = 0;
  isOpen = true;
  /** The step of the tape being played that this one stands for. */
  recorded: RecordedStep | undefined;
  /** How often this tool has made each timer or child process. */
  readonly occurrences = new Map<string, number>();

  readonly #session: Session;
  readonly #boundary: Boundary;
  readonly #context = host.stepWatchers.size > 0 ? new AsyncResource("retake") : undefined;
  readonly #chunks: Uint8Array[] = [];
  #head: ResponseHead | undefined;
  #sent: SentRequest | undefined;
  #startedAt = 0;
  #waitingNotes: (() => void)[] | undefined = [];

  constructor(session: Session, parent: Step | undefined, crossing: Crossing, boundary: Boundary) {
    this.#session = session;
    this.parent = parent;
    this.crossing = crossing;
    this.#boundary = boundary;
    if (crossing.kind !== "http" && crossing.replay === "run") this.#waitingNotes = undefined;
  }

  get isUnread(): boolean {
    return this.#boundary.isUnread?.() ?? false;
  }

  /** False once a tool without inner steps has read the clock so often that noting more is not worth it. */
  get takesNotes(): boolean {
    return (this.#waitingNotes?.length ?? 0) < MAX_WAITING_NOTES;
  }

  /** Numbers the step and puts its start on the tape. */
  begin({ reused = false, sent }: { reused?: boolean; sent?: SentRequest | undefined } = {}): void {
    if (this.n > 0) return;
    if (this.parent) this.parent.#flushNotes();
    this.n = ++this.#session.stepCount;
    this.#sent = sent;
    this.#startedAt = monotonicNow();
    this.#session.recorder?.start(this.crossing, { n: this.n, parent: this.parent?.n, reused, sent });
  }

  goLive(sent?: SentRequest): void {
    if (!this.isOpen) return;
    this.begin({ sent });
    this.#boundary.goLive(this, sent);
  }

  deliver(delivery: Delivery): void {
    if (!this.isOpen) return;
    this.begin();
    if (delivery.type === "response") this.#head = delivery;
    // Copied, since the stream that carries them to the program takes their memory over.
    if (delivery.type === "chunk" && this.#context) this.#chunks.push(Buffer.from(delivery.bytes));
    if (delivery.type === "end" && this.crossing.kind !== "http") this.#session.scanSecrets();
    this.#session.recorder?.deliver(this.n, delivery, this.crossing);
    if (delivery.type === "end") this.#end(delivery);
    this.#boundary.receive(delivery);
  }

  /** The run is over. A response that nobody read has ended; any other step stays open on the tape. */
  abandon(): void {
    if (!this.isUnread) return;
    this.#session.recorder?.deliver(this.n, { type: "end", outcome: "cancelled" }, this.crossing);
  }

  /** Records a read or a timer made inside this tool, once it is known to matter. */
  note(record: () => void): void {
    if (this.#waitingNotes) this.#waitingNotes.push(record);
    else record();
  }

  #flushNotes(): void {
    for (const record of this.#waitingNotes ?? []) record();
    this.#waitingNotes = undefined;
  }

  #end(ending: Ending): void {
    this.isOpen = false;
    this.#context?.runInAsyncScope(() => {
      const finished = this.#summary(ending);
      for (const watch of host.stepWatchers) {
        callSafely("a step watcher failed", () => watch(finished, this.#session.run));
      }
    });
    this.#session.stepEnded(this);
  }

  #summary({ outcome }: Ending): FinishedStep {
    const { crossing, n } = this;
    const elapsedMs = monotonicNow() - this.#startedAt;
    const ok = (outcome === "ok" || outcome === "cancelled") && (this.#head?.status ?? 0) < 400;
    if (crossing.kind !== "http") {
      return { n, elapsedMs, ok, kind: crossing.kind, name: crossing.name, args: crossing.args };
    }
    const body = this.#sent?.body ?? textOrBytes(crossing.body);
    return {
      n,
      elapsedMs,
      ok,
      kind: "http",
      method: crossing.method,
      url: this.#sent?.url ?? crossing.url,
      requestBody: typeof body === "string" ? body : undefined,
      status: this.#head?.status,
      contentType: this.#head && contentTypeOf(this.#head.headers),
      responseBody: () => Buffer.concat(this.#chunks),
    };
  }
}
