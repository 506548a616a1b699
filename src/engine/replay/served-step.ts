import { recut } from "../../redaction/stream-scrubber.ts";
import {
  type Encoded,
  type HeaderList,
  headerOf,
  isStepEvent,
  type StepEnd,
  type StepEvent,
  type StepReceive,
  type StepSend,
  type TapeEvent,
} from "../../tape/events.ts";
import type { Data, Delivery, Ending, Outgoing, Output, StepHandler } from "../boundary.ts";
import { type Run, Step } from "../run.ts";
import type { LoadedTape, RecordedStep } from "./loaded-tape.ts";
import type { Restorer } from "./restorer.ts";

export interface ServingContext {
  run: Run;
  tape: LoadedTape;
  restorer: Restorer;
}

const NO_HANDLER: StepHandler = { run() {}, receive() {} };

/** Turns a recorded step's events into deliveries. In a fork, the steps inside it are copied to the new tape. */
export class ServedStep {
  readonly step: Step;
  readonly recorded: RecordedStep;
  /** What a command has been sent so far, where it may yet be started afresh. */
  readonly matchedInput: Outgoing[] = [];
  readonly #context: ServingContext;
  readonly #inner = new Map<RecordedStep, ServedStep>();
  /** The body, cut where the program received it. Last first. */
  #chunks: Data[] | undefined;
  /** Likewise for what a command wrote, by descriptor. */
  readonly #output = new Map<number, Buffer[]>();

  constructor(step: Step, recorded: RecordedStep, context: ServingContext) {
    this.step = step;
    this.recorded = recorded;
    this.#context = context;
    context.run.files?.beforeServe(recorded);
    step.origin = "served";
    step.wasServed = true;
    step.wasStopped = recorded.wasStopped;
    if ("sent" in recorded.start && context.run.recorder) {
      step.patched = recorded.kind.restore(recorded.start, context.restorer).patched;
    }
    step.begin({ isReused: true });
  }

  /** Takes an event of this step, or of anything inside it. */
  serve(event: TapeEvent): void {
    const owner = this.#context.tape.stepOf(event);
    if (owner === this.recorded && isStepEvent(event)) {
      const delivery = this.#deliveryOf(event);
      if (delivery) this.step.deliver(delivery);
    } else if (owner && event.type === "files") {
      this.#context.run.files?.serve(event, (this.#inner.get(owner) ?? this).step);
    } else if (owner && this.#context.run.recorder) {
      this.#copy(event, owner);
    }
  }

  /** Makes a command ready to run with all its input. False once the program has had some of its output. */
  restart(): boolean {
    if (this.recorded.use !== "one input" || this.#output.size > 0) return false;
    this.step.unserve(this.matchedInput);
    return true;
  }

  /** Serves a command's answer to a tool that is skipped. `tool` is that tool's number in this run. */
  serveAnswer(event: StepReceive, tool: number): void {
    this.step.deliver({ ...this.#nextOutput(event), tool });
  }

  /** Copies to a fork's tape what a skipped tool had sent. `tool` is that tool's number in the fork. */
  copySend(event: StepSend, tool?: number): void {
    const { run, restorer } = this.#context;
    const bytes = restorer.bytes(event);
    const value = event.value === undefined ? undefined : restorer.value(event.value);
    const pieces: Outgoing[] = bytes.length > 0 ? [{ type: "data", bytes }] : [];
    if (event.end || value !== undefined) pieces.push({ type: event.end ? "end" : "value", value });
    for (const piece of pieces) run.recorder?.send(this.step, piece, tool);
  }

  #copy(event: TapeEvent, owner: RecordedStep): void {
    const { run, tape, restorer } = this.#context;
    const copyOf = (step: RecordedStep | undefined) => (step && this.#inner.get(step)) ?? this;
    if (event.type === "step.start") {
      const { call } = owner.kind.restore(event, restorer);
      if ("inferred" in call && call.inferred)
        call.inferred = { ...call.inferred, askedBy: copyOf(tape.steps.get(call.inferred.askedBy)).step.n };
      const step = new Step(copyOf(owner.parent).step.inner, call, NO_HANDLER);
      this.#inner.set(owner, new ServedStep(step, owner, this.#context));
    } else if (event.type === "step.send") {
      this.#inner.get(owner)?.copySend(event);
    } else if (isStepEvent(event)) {
      this.#inner.get(owner)?.serve(event);
    } else {
      const { t: _recordedAt, ...copy } = event;
      for (const [, hash = ""] of JSON.stringify(copy).matchAll(/<blob:(\w+)>/g)) {
        run.recorder?.blob(hash, tape.tape.blob(hash) ?? "");
      }
      run.recorder?.write(Object.assign(copy, { step: copyOf(owner).step.n }));
    }
  }

  #deliveryOf(event: StepEvent): Delivery | undefined {
    switch (event.type) {
      case "step.response": {
        const { status, statusText = "", redirectedTo } = event;
        const headers = this.#withServedLength(this.#context.restorer.headers(event.headers));
        const interim = event.interim?.map((head) => ({
          ...head,
          headers: this.#context.restorer.headers(head.headers),
        }));
        return { type: "response", status, statusText, headers, redirectedTo, interim };
      }
      case "step.receive":
        if (event.fd !== undefined) return this.#nextOutput(event);
        return event.value === undefined
          ? this.#nextChunk()
          : { type: "value", value: this.#value(event.value) };
      case "step.iterator":
        return { type: "iterator", async: event.async, awaited: event.awaited === true };
      case "step.end":
        return this.#endingOf(event);
      default:
        return undefined;
    }
  }

  /** A body that names the working folder has another length in another checkout, and some clients check it. */
  #withServedLength(headers: HeaderList): HeaderList {
    const { chunks } = this.recorded;
    const { restorer } = this.#context;
    const growth = restorer.growthOf(chunks);
    if (growth === 0 || headerOf(headers, "content-encoding")) return headers;
    return headers.map(([name, value]) => [
      name,
      name.toLowerCase() === "content-length" ? String(Number(value) + growth) : value,
    ]);
  }

  #nextChunk(): Data | undefined {
    const { chunks, end } = this.recorded;
    this.#chunks ??= recut(chunks, this.#context.restorer.bytes)
      .map((bytes, index): Data => {
        const encoded = end?.encoded && Buffer.from(end.encoded[index] ?? "", "base64");
        return { type: "data", bytes, encoded, coding: chunks[index]?.coding ?? chunks[index - 1]?.coding };
      })
      .reverse();
    const chunk = this.#chunks.pop();
    return chunk?.bytes.length || chunk?.encoded?.length || chunk?.coding ? chunk : undefined;
  }

  #nextOutput({ fd = 1, end }: StepReceive): Output {
    const written = () => this.recorded.chunks.filter((chunk) => chunk.fd === fd);
    const chunks = this.#output.get(fd) ?? recut(written(), this.#context.restorer.bytes).reverse();
    this.#output.set(fd, chunks);
    return { type: "output", fd, bytes: chunks.pop() ?? Buffer.alloc(0), isLast: end };
  }

  #endingOf({ outcome, result, error, trailers, sync, injected }: StepEnd): Ending {
    const ending: Ending = { type: "end", outcome, sync, injected };
    const stored = error === undefined ? result : error;
    if (stored !== undefined) ending.value = this.#value(stored);
    if (trailers) ending.trailers = this.#context.restorer.headers(trailers);
    return ending;
  }

  #value(stored: Encoded): unknown {
    const { call } = this.step;
    return this.#context.restorer.value(stored, "errors" in call ? call.errors : undefined);
  }
}
