import { callSafely } from "../../base/warn.ts";
import { recut } from "../../redaction/stream-scrubber.ts";
import { hookName } from "../../sdk/hooks/types.ts";
import type { Bytes, Encoded, StepEvent, TapeEvent } from "../../tape/events.ts";
import { isStepEvent } from "../../tape/events.ts";
import { decodeValue } from "../../tape/values.ts";
import type { Crossing, Delivery, Ending, SentRequest } from "../crossing.ts";
import type { Session } from "../session.ts";
import { Step } from "../step.ts";
import type { RecordedStep, Script } from "./script.ts";

/** Turns stored events back into what the program once received, with blobs and secrets put back. */
export class Restorer {
  readonly #script: Script;
  readonly #session: Session;

  constructor(script: Script, session: Session) {
    this.#script = script;
    this.#session = session;
  }

  readonly text = (stored: string): string =>
    this.#session.scrubber.secrets.restore(this.#script.tape.expand(stored));

  readonly bytes = (piece: Bytes): Buffer =>
    piece.text === undefined ? Buffer.from(piece.base64 ?? "", "base64") : Buffer.from(this.text(piece.text));

  value(stored: Encoded | undefined, crossing?: Crossing): unknown {
    const errors = crossing?.kind === "http" ? undefined : crossing?.errors;
    return stored === undefined ? undefined : decodeValue(stored, { mapText: this.text, errors });
  }

  /** What a patched step really sent. A fork of its run keeps that beside the program's own request. */
  sent({ start }: RecordedStep): SentRequest | undefined {
    if (start.kind !== "http" || !start.sent || !this.#session.recorder) return undefined;
    return { url: start.sent.url, body: this.text(this.#script.tape.sentText(start) ?? "") };
  }

  crossing({ start }: RecordedStep): Crossing {
    if ("args" in start) {
      const { kind, name, callId, via } = start;
      return { kind: kind as "tool", name, callId, via, args: this.value(start.args) };
    }
    const { method = "POST", url = "", headers = [] } = start.kind === "http" ? start : {};
    const text = this.#script.tape.requestText(start.n);
    const binary =
      start.body && "base64" in start.body ? Buffer.from(start.body.base64, "base64") : undefined;
    return { kind: "http", method, url, headers, body: text === undefined ? binary : this.text(text) };
  }
}

/** One step being served from the tape. In a fork, the steps inside it are copied to the new tape as well. */
export class Serving {
  readonly step: Step;
  readonly recorded: RecordedStep;
  readonly #session: Session;
  readonly #script: Script;
  readonly #restore: Restorer;
  readonly #inner = new Map<RecordedStep, Serving>();
  #chunks: Buffer[] | undefined;

  constructor(step: Step, recorded: RecordedStep, session: Session, script: Script) {
    this.step = step;
    this.recorded = recorded;
    this.#session = session;
    this.#script = script;
    this.#restore = new Restorer(script, session);
    step.begin({ reused: true, sent: this.#restore.sent(recorded) });
  }

  /** Plays an event of this step, or of a step inside it. */
  play(event: TapeEvent): void {
    const owner = this.#script.stepOf(event);
    if (owner === this.recorded && isStepEvent(event)) {
      const delivery = this.#toDelivery(event);
      if (delivery?.type === "end") this.#tellPolicy(delivery);
      if (delivery) this.step.deliver(delivery);
    } else if (owner && this.#session.recorder) {
      this.#copy(event, owner);
    }
  }

  /** Without this a budget would start afresh in each fork, and resuming a run would be a way around it. */
  #tellPolicy({ outcome, value }: Ending): void {
    const { crossing, n } = this.step;
    if (crossing.kind !== "tool" || this.recorded.wasStopped) return;
    const call = { id: crossing.callId ?? `step-${n}`, name: crossing.name, args: crossing.args };
    const status = outcome === "error" ? "failed" : "completed";
    const output = status === "completed" ? value : undefined;
    for (const [index, hook] of (this.#session.options.policy ?? []).entries()) {
      callSafely(`served of "${hookName(hook, index)}" failed`, () =>
        hook.served?.({ call, output }, { status }),
      );
    }
  }

  #copy(event: TapeEvent, owner: RecordedStep): void {
    const servingOf = (step: RecordedStep | undefined) => (step && this.#inner.get(step)) ?? this;
    if (event.type === "step.start") {
      const nobody = { goLive() {}, receive() {} };
      const step = new Step(
        this.#session,
        servingOf(owner.parent).step,
        this.#restore.crossing(owner),
        nobody,
      );
      this.#inner.set(owner, new Serving(step, owner, this.#session, this.#script));
    } else if (isStepEvent(event)) {
      this.#inner.get(owner)?.play(event);
    } else {
      const { t: _recordedAt, ...copy } = event;
      for (const [, hash = ""] of JSON.stringify(copy).matchAll(/<blob:(\w+)>/g)) {
        this.#session.recorder?.blob(hash, this.#script.tape.blob(hash) ?? "");
      }
      this.#session.recorder?.write(Object.assign(copy, { step: servingOf(owner).step.n }));
    }
  }

  #toDelivery(event: StepEvent): Delivery | undefined {
    const { crossing } = this.step;
    switch (event.type) {
      case "step.start":
        return undefined;
      case "step.response": {
        const { status, statusText = "", redirectedTo } = event;
        const headers = event.headers.map(([name, value]): [string, string] => [
          name,
          this.#restore.text(value),
        ]);
        return { type: "response", status, statusText, headers, redirectedTo };
      }
      case "step.send":
        return undefined;
      case "step.receive": {
        if (event.value !== undefined)
          return { type: "yield", value: this.#restore.value(event.value, crossing) };
        const pieces = () => this.recorded.events.filter((piece) => piece.type === "step.receive");
        this.#chunks ??= recut(pieces(), this.#restore.bytes).reverse();
        const bytes = this.#chunks.pop();
        return bytes?.length ? { type: "chunk", bytes } : undefined;
      }
      case "step.iterator":
        return { type: "iterator", async: event.async, awaited: event.awaited === true };
      case "step.end": {
        const { outcome, sync, injected } = event;
        const value = this.#restore.value("error" in event ? event.error : event.result, crossing);
        return { type: "end", outcome, value, sync, injected };
      }
    }
  }
}
