import { isSecretVariable } from "../../redaction/names.ts";
import { dummyIn, holdsEncodedDummy } from "../../redaction/placeholders.ts";
import type { Patches } from "../../tape/events.ts";
import type { Delivery, Ending, Outgoing } from "../boundary.ts";
import { type DbArgs, dbArgsOf, isDbRead } from "../kinds/db.ts";
import type { Answer } from "../kinds/step-kind.ts";
import type { Run, Step } from "../run.ts";
import { nameOf, wasSynchronous } from "./loaded-tape.ts";
import { type Mismatch, noAnswerForWrite } from "./mismatch.ts";
import type { Progress } from "./progress.ts";
import { RequestPatcher } from "./request-patcher.ts";
import type { StandingResults } from "./standing-results.ts";
import type { SentWrites, UnsentWrites } from "./unsent-writes.ts";

export interface LiveOptions {
  /** Given to one step in place of running it. */
  answer?: (Answer & { step: number; isInferred?: boolean }) | undefined;
  patches?: Patches | undefined;
  /** By default, none. */
  sentWrites?: SentWrites | undefined;
  /** Set for a resume that was not told to run anything again. A read that it retries must then prove to be one. */
  retriesOnlyReads?: boolean | undefined;
}

interface Listener {
  /** The run is about to leave its tape for good. */
  goLive(): void;
  /** The step must not run, so its result has to come from anywhere on the tape. */
  serve(step: Step): void;
  /** Whether `serve` would find a result. */
  canServe(step: Step): boolean;
  /** Stops the run, and returns true, where an injected reply asks for a tool that must not run. */
  refuses(step: Step, reply: Buffer): boolean;
  stop(mismatch: Mismatch): void;
}

const MAX_PLACEHOLDER_LENGTH = 512;

/** Handles the steps of a fork that are not served: it patches them, answers them, or refuses to send them. */
export class LiveSteps {
  readonly patcher: RequestPatcher;
  readonly #run: Run;
  readonly #progress: Progress;
  readonly #writes: UnsentWrites;
  readonly #retriesOnlyReads: boolean;
  readonly #listener: Listener;
  /** The end of what each step has sent, since a stream may cut a dummy in two. */
  readonly #lastSent = new WeakMap<Step, string>();
  #answer: LiveOptions["answer"];

  constructor(
    run: Run,
    progress: Progress,
    { answer, patches, retriesOnlyReads = false }: LiveOptions,
    standing: StandingResults,
    writes: UnsentWrites,
    listener: Listener,
  ) {
    this.patcher = new RequestPatcher(patches, run.scrubber.secrets, standing);
    this.#run = run;
    this.#progress = progress;
    this.#writes = writes;
    this.#retriesOnlyReads = retriesOnlyReads;
    this.#listener = listener;
    this.#answer = answer;
  }

  /** The recorded step that is to be answered, until it has been. */
  get answeredStep(): number | undefined {
    return this.#answer?.step;
  }

  start(step: Step): void {
    // A step that was refused stays open until its failure is delivered.
    if (!step.isOpen || this.#progress.stoppedBy) return;
    // Patching or answering a model call needs its whole body, and so does reading a statement.
    if (step.isGathering && (step.kind.callsModel?.(step.call) || this.#writes.guarded(step)))
      return step.whenGathered(() => this.start(step));

    const { mode, cut } = this.#progress;
    const n = step.n || this.#run.stepCount + 1;
    const answer = this.#takeAnswer(step);
    const guarded = answer ? undefined : this.#writes.guarded(step);
    const unsent = guarded?.access === "read" ? undefined : guarded;
    const mayBeServed = !answer && !unsent && mode.isModelOnly && !step.kind.callsModel?.(step.call);
    const staysOnTape = mayBeServed && (!guarded || this.#listener.canServe(step));
    const isRetry = this.#retriesOnlyReads && this.#progress.recordedOf(step) !== undefined;
    step.isReadOnly = guarded !== undefined || (isRetry && isDbRead(step.call));
    if (!answer && !unsent && !staysOnTape) {
      step.patched = this.patcher.patch(step.call);
      const refusal = this.#refusalFor(step, step.kind.outgoingTexts({ ...step.call, ...step.patched }), n);
      if (refusal) return this.#listener.stop(refusal);
    }
    if (mode.mayGoLive) {
      cut.step ??= n;
      this.#listener.goLive();
    }
    // Going live opens connections again, and one of them may have been refused.
    if (this.#progress.stoppedBy) return;
    if (answer) this.#inject(step, answer);
    else if (unsent) this.#answerUnsent(step, unsent, n);
    else if (staysOnTape) this.#listener.serve(step);
    else step.runLive();
  }

  /** False, and the run is stopped, where a live step is about to send a placeholder. */
  maySend(step: Step, outgoing: Outgoing): boolean {
    if (this.#progress.stoppedBy) return false;
    const sent = outgoing.type === "data" ? outgoing.bytes : outgoing.value;
    const piece = sent instanceof Uint8Array ? new TextDecoder().decode(sent) : String(sent);
    const text = (this.#lastSent.get(step) ?? "") + piece;
    if (outgoing.type === "data") this.#lastSent.set(step, text.slice(-MAX_PLACEHOLDER_LENGTH));
    const refusal = this.#refusalFor(step, [text], step.n || this.#run.stepCount + 1);
    if (refusal) this.#listener.stop(refusal);
    return refusal === undefined;
  }

  /** Fails a call of a run that has been stopped, in a way that SDKs do not retry. */
  refuse(step: Step, { message }: Mismatch): void {
    this.#inject(step, { fail: message }, { refused: true });
  }

  /** Ends a step well, with no result and without running it. */
  acknowledge(step: Step): void {
    this.#give(step, [{ type: "end", outcome: "ok" }]);
  }

  /** Whether a call that is answered without running would have returned no promise. */
  isSynchronous(step: Step): boolean {
    const { call, kind } = step;
    if (kind.isConnection || !("name" in call)) return false;
    if (call.inferred) return true;
    if (kind.commandUse || dbArgsOf(call)) return call.isAsync === false;
    const own = this.#progress.recordedOf(step);
    const example = own?.firstResult ? own : this.#progress.tape.firstAnswered.get(call.name);
    return example ? wasSynchronous(example) : call.isAsync === false;
  }

  /**
   * A model may be told about a person or a session that does not exist. Anything else would act on them, or look them
   * up, and so would a provider that finds a credential in a header.
   */
  #refusalFor(step: Step, texts: string[], n: number): Mismatch | undefined {
    const { secrets } = this.#run.scrubber;
    const { pseudonyms } = secrets;
    const { call, kind } = step;
    const acts = !kind.callsModel?.(call);
    const checked = acts ? texts : ["url" in call ? call.url : "", ...(call.headers?.flat() ?? [])];
    const credential = checked.map((text) => secrets.shapedDummyIn(text)).find(Boolean);
    if (credential !== undefined) {
      const message = `Stopped before step ${n} went live: it would send a dummy for <secret:${credential}>, a credential of the recorded request`;
      return { step: n, reason: "placeholder", message, advice: { type: "fork later" } };
    }
    const name = acts ? texts.map((text) => pseudonyms.standInNameIn(text)).find(Boolean) : undefined;
    if (name === undefined) return refusalFor(texts, n);
    const message = `Stopped before step ${n} went live: it would use a stand-in for a value of the pattern "${name}"`;
    return { step: n, reason: "placeholder", message, advice: { type: "give real values" } };
  }

  /** The answer goes to the call that matches its step, or else to the first call like it that matches none. */
  #takeAnswer(step: Step): Answer | undefined {
    const answer = this.#answer;
    const target = answer && this.#progress.tape.steps.get(answer.step);
    if (!target) return undefined;
    const { call, kind } = step;
    const isAlike = kind.isConnection ? kind === target.kind : "name" in call && call.name === nameOf(target);
    const recorded = this.#progress.recordedOf(step);
    if (recorded ? recorded !== target : !isAlike) return undefined;
    this.#answer = undefined;
    return answer;
  }

  #answerUnsent(step: Step, args: DbArgs, n: number): void {
    const deliveries = this.#writes.answerFor(step, args);
    if (deliveries) return this.#give(step, deliveries);
    const { redact } = this.#run.scrubber;
    const asked = step.call.kind === "db" ? `db ${step.call.name}` : `a request to ${args.driver}`;
    this.#listener.stop(noAnswerForWrite(n, redact(asked), redact(args.statement)));
  }

  #inject(step: Step, answer: Answer, flags: Pick<Ending, "refused"> = {}): void {
    const deliveries = step.kind.inject(step.call, answer);
    if ("result" in answer) {
      const chunks = deliveries.flatMap((delivery) => (delivery.type === "data" ? delivery.bytes : []));
      const reply = Buffer.concat(chunks);
      if (this.#listener.refuses(step, reply)) return;
      this.patcher.noteInjected(step.call, reply);
    }
    this.#give(step, deliveries, flags);
  }

  #give(step: Step, deliveries: Delivery[], flags: Pick<Ending, "refused"> = {}): void {
    const sync = this.isSynchronous(step);
    step.begin();
    for (const given of deliveries) {
      const delivery = given.type === "end" ? { ...given, ...flags, sync, injected: true } : given;
      if (sync) step.deliver(delivery);
      else this.#run.options.clock.nextTurn(() => step.deliver(delivery));
    }
  }
}

/** A placeholder or a dummy replaces a value that the outside world needs in the original. */
function refusalFor(texts: string[], step: number): Mismatch | undefined {
  const common = { step, reason: "placeholder" } as const;
  const stopped = `Stopped before step ${step} went live`;
  for (const sent of texts) {
    // UTF-16 has a NUL beside each character of a placeholder, in either byte order.
    const text = sent.replace(/\0|\\+u0000|%00/g, "");
    const name = dummyIn(text);
    if (name !== undefined && isSecretVariable(name) && name !== name.toLowerCase()) {
      const message = `${stopped}: it needs ${name}, which was set for the recording and is not set now`;
      return { ...common, message, advice: { type: "set variable", name } };
    }
    const encoded = holdsEncodedDummy(text) ? "an encoded dummy" : undefined;
    const placeholder =
      name === undefined ? (/<redacted:[\w-]+>/.exec(text)?.[0] ?? encoded) : `<secret:${name}>`;
    if (placeholder !== undefined) {
      const message = `${stopped}: it would send ${placeholder}, and the tape does not hold what that stands for`;
      return { ...common, message, advice: { type: "fork earlier" } };
    }
  }
  return undefined;
}
