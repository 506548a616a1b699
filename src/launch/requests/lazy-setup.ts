import { newRunId } from "../../base/ids.ts";
import type { Call, Delivery } from "../../engine/boundary.ts";
import { changesSchema, dbArgsOf, isSetting } from "../../engine/kinds/db.ts";
import type { Step } from "../../engine/run.ts";
import { unobserved } from "../../node/scope.ts";
import { looksRandom } from "../../redaction/literals.ts";
import type { Secrets } from "../../redaction/secrets.ts";
import { Store } from "../../storage/store.ts";
import { decodeValue, encodeValue } from "../../tape/values.ts";
import { startRun } from "../lifecycle.ts";
import type { NewRun, RunSpec } from "../spec.ts";
import type { ExchangeLog } from "./exchange-log.ts";
import {
  hasSealedCredential,
  mayNameUser,
  routeOf,
  shapeOf,
  sharesValue,
  valuesOfCall,
  valuesOfRequest,
  valuesOfResult,
} from "./request-values.ts";
import { type Read, SetupReads } from "./setup-reads.ts";

/**
 * A server does some work in the first request that needs it, such as creating tables or loading a prompt. A later
 * request replays as its process's first, and so needs those calls too. Many users' runs share their tape, so a call
 * is taken for set-up only if nothing shows that it depends on a request. docs/web-apps.md lists the rules.
 */

const MAX_SHAPES = 2000;
const MAX_BYTES = 16 * 1024 * 1024;
const MAX_REMEMBERED_TAPES = 32;
/** A read with such a value looks something up by a hash or an id that was derived from its request. */
const OPAQUE_VALUE = /[\da-f]{8}-[\da-f-]{27}|[\da-f]{24}|^[\w+/-]{43}=?$/i;
const BEGINS = /^\s*(begin|start\s+transaction)\b/i;
const ENDS = /^\s*(commit|end|abort|rollback(?!.*\bto\b))\b/i;

interface Captured {
  call: Call;
  /** The call's values, as one text. */
  values: string;
  deliveries: Delivery[];
  bytes: number;
  /** Whether its request had a transaction open. */
  isInTransaction: boolean;
  /** Its place among all captured calls. */
  order: number;
}

/** What a candidate knows of its request, whose bodies it must not keep in memory. */
interface RequestState {
  readonly number: number;
  /** It has neither called a model nor responded. */
  isUndecided: boolean;
}

/** The calls of one shape that the latest request to make any made. */
interface Candidate {
  calls: Captured[];
  request: RequestState;
  route: string;
  isAfterModel: boolean;
  /** Whether more than one request has made them. */
  isRepeated: boolean;
  /** Whether a request of the same route has done without them, as it does where the program caches. */
  wasSkipped: boolean;
}

/** What a server's requests may have set up. */
export class LazySetup {
  /** By shape. `null` marks a shape that depends on its request. */
  readonly candidates = new Map<string, Candidate | null>();
  readonly reads = new SetupReads();
  bytes = 0;
  readonly #spec: RunSpec & { record: NewRun };
  readonly #script: string | null;
  readonly #secrets: Secrets;
  /** By the calls that a tape holds, its id. */
  readonly #tapes = new Map<string, string>();
  #count = 0;

  constructor(spec: RunSpec & { record: NewRun }, script: string | null, secrets: Secrets) {
    this.#secrets = secrets;
    this.#spec = spec;
    this.#script = script;
  }

  watch(exchange: ExchangeLog): SetupWatch {
    return new SetupWatch(this, exchange);
  }

  next(): number {
    return ++this.#count;
  }

  set(shape: string, candidate: Candidate | null): void {
    for (const { bytes } of this.candidates.get(shape)?.calls ?? []) this.bytes -= bytes;
    if (this.candidates.size < MAX_SHAPES || this.candidates.has(shape))
      this.candidates.set(shape, candidate);
  }

  /** The id of a tape that holds these calls and reads. It is written once for the same ones. */
  tapeOf(calls: Captured[], reads: Read[]): string {
    const key = [...calls.map(({ order }) => order), ...reads.map(({ site }) => site)].join();
    const known = this.#tapes.get(key);
    // The tape may have been pruned since.
    const id = unobserved(() =>
      known && new Store({ dir: this.#spec.store }).has(known) ? known : this.#write(calls, reads),
    );
    if (this.#tapes.size >= MAX_REMEMBERED_TAPES) this.#tapes.clear();
    this.#tapes.set(key, id);
    return id;
  }

  #write(calls: Captured[], reads: Read[]): string {
    const record = { ...this.#spec.record, id: newRunId(), name: "set-up", tags: [] };
    const spec: RunSpec = { ...this.#spec, entry: "program", policy: undefined, record };
    const { run } = startRun(
      spec,
      { script: this.#script, isSilent: true, serverSecrets: this.#secrets },
      undefined,
    );
    run.noteActivity();
    for (const { site, value } of reads) run.root.read(site, () => value);
    for (const { call, deliveries } of calls) {
      run.root.step(call, {
        run(step) {
          for (const delivery of deliveries) step.deliver(delivery);
        },
        receive() {},
      });
    }
    run.close({ type: "run.end", status: "completed" });
    return record.id;
  }
}

/** Looks for set-up among the steps of one request. */
export class SetupWatch {
  readonly #setup: LazySetup;
  readonly #exchange: ExchangeLog;
  readonly #request: RequestState;
  readonly #route: string;
  readonly #shapes = new Set<string>();
  /** The results of the request's own steps, up to its first model call. */
  readonly #ownResults: Delivery[][] = [];
  #isAfterModel = false;
  #openTransactions = 0;

  constructor(setup: LazySetup, exchange: ExchangeLog) {
    this.#setup = setup;
    this.#exchange = exchange;
    this.#request = { number: setup.next(), isUndecided: true };
    this.#route = `${exchange.head.method} ${routeOf(exchange.head.url)}`;
  }

  read(site: string, value: unknown): void {
    this.#setup.reads.note({ site, value, request: this.#request.number }, { isEarly: !this.#isAfterModel });
  }

  /** Returns what takes the step's results, if they matter. */
  step(step: Step): ((delivery: Delivery) => void) | undefined {
    const { call } = step;
    if (writesText(step)) {
      this.#isAfterModel = true;
      this.#request.isUndecided = false;
      return undefined;
    }
    const isWhole = !("streamed" in call && call.streamed) && !step.kind.reconnects;
    if (call.kind === "tool" || !isWhole) return undefined;

    const shape = shapeOf(call);
    if (BEGINS.test(shape)) this.#openTransactions++;
    else if (ENDS.test(shape)) this.#openTransactions = Math.max(0, this.#openTransactions - 1);
    this.#shapes.add(shape);
    const candidate = this.#candidateFor(shape, step);
    if (candidate) return this.#capture(shape, candidate, call);
    if (this.#isAfterModel) return undefined;
    const deliveries: Delivery[] = [];
    this.#ownResults.push(deliveries);
    return (delivery) => void deliveries.push("bytes" in delivery ? copyOf(delivery) : delivery);
  }

  /** A request that calls no model is on no tape, so what it read in order to answer must be on none either. */
  responded(): void {
    this.#request.isUndecided = false;
    this.#dropIssuedCredentials();
    if (this.#isAfterModel || this.#shapes.size === 0) return;
    let response: string | undefined;
    for (const [shape, calls] of this.#ownCandidates()) {
      const results = calls.flatMap(({ deliveries }) => valuesOfResult(deliveries));
      response ??= this.#exchange.responseBody.toString();
      // Signing in may store a new token, and answer with it.
      const tokens = calls.flatMap(({ values }) => values.split("\0")).filter(looksRandom);
      if ([...results, ...tokens].some((value) => value.length > 3 && response?.includes(value)))
        this.#setup.set(shape, null);
    }
  }

  close(): void {
    for (const [shape, candidate] of this.#setup.candidates) {
      const isEarlier = candidate?.route === this.#route && candidate.request.number < this.#request.number;
      if (isEarlier && !this.#shapes.has(shape) && !candidate.isAfterModel) candidate.wasSkipped = true;
    }
  }

  /** The id of the tape with what others have set up for this request, if they have. */
  tape(modelCall: Call | undefined): string[] {
    const calls = [...this.#setup.candidates].flatMap(([shape, candidate]) => {
      if (!candidate || candidate.request === this.#request) return candidate?.calls.filter(isControl) ?? [];
      const { isRepeated, wasSkipped, route, isAfterModel } = candidate;
      const mayBeCached = !isRepeated || wasSkipped || (route === this.#route && !isAfterModel);
      if (!mayBeCached || this.#shapes.has(shape)) return candidate.calls.filter(isControl);
      // Another route may be about to answer with what it has read.
      const mayBeAnswer = candidate.request.isUndecided && route !== this.#route;
      return candidate.calls.filter((one) => !mayBeAnswer || isControl(one) || changesSchema(one.call));
    });
    // A replay could take a `BEGIN` of the request's own for one of the set-up's.
    const hasTransaction = calls.some((one) => one.isInTransaction && !isControl(one));
    const isNeeded = ({ call }: Captured) =>
      hasTransaction || ![BEGINS, ENDS].some((pattern) => pattern.test(shapeOf(call)));
    const ended = calls.filter((one) => one.deliveries.at(-1)?.type === "end" && isNeeded(one));
    const reads = this.#setup.reads.neededBy(this.#request.number, modelCall);
    if (ended.every((one) => isControl(one) && !isSetting(one.call)) && reads.length === 0) return [];
    return [
      this.#setup.tapeOf(
        ended.sort((a, b) => a.order - b.order),
        reads,
      ),
    ];
  }

  /** The calls of this request that are still taken for set-up, by shape. */
  *#ownCandidates(): Generator<[shape: string, calls: Captured[]]> {
    for (const shape of this.#shapes) {
      const candidate = this.#setup.candidates.get(shape);
      if (candidate?.request === this.#request) yield [shape, candidate.calls];
    }
  }

  /** Signing in stores a new session's token, which only the response shows to be one. */
  #dropIssuedCredentials(): void {
    for (const [shape, calls] of this.#ownCandidates()) {
      const texts = calls.flatMap(({ values, deliveries }) => [
        ...values.split("\0"),
        ...valuesOfResult(deliveries),
      ]);
      if (this.#exchange.hasCredentialAmong(texts)) this.#setup.set(shape, null);
    }
  }

  /** `undefined` where the call depends on its request. */
  #candidateFor(shape: string, step: Step): Candidate | undefined {
    const known = this.#setup.candidates.get(shape);
    // Fast path: every request repeats the same shapes with its own values.
    if (known === null) return undefined;
    const values = valuesOfCall(step.call);
    const isOthers = known !== undefined && known.request !== this.#request;
    const varies = isOthers && !known.calls.some((one) => one.values === values.join("\0"));
    if (varies || this.#dependsOnRequest(step, values)) {
      // A program embeds its documents once, and each question at the same address.
      if (!step.kind.callsModel?.(step.call)) this.#setup.set(shape, null);
      return undefined;
    }
    if (known && (!isOthers || known.calls.some(isControl))) return isOthers ? undefined : known;
    const [request, route, isAfterModel] = [this.#request, this.#route, this.#isAfterModel];
    const fresh = {
      wasSkipped: false,
      ...known,
      calls: [],
      request,
      route,
      isAfterModel,
      isRepeated: isOthers,
    };
    this.#setup.set(shape, fresh);
    return this.#setup.candidates.get(shape) ?? undefined;
  }

  #dependsOnRequest({ call, kind }: Step, values: string[]): boolean {
    const headers = call.headers?.map(([, value]) => value) ?? [];
    if (this.#exchange.hasCredentialAmong([...values, ...headers])) return true;
    if (values.length === 0) return false;
    // A reply arrives in pieces, among which a value cannot be found.
    if (this.#isAfterModel) return true;
    if (dbArgsOf(call)?.access === "read" && values.some((value) => OPAQUE_VALUE.test(value))) return true;
    const { head, requestBody } = this.#exchange;
    if (!kind.callsModel?.(call) && hasSealedCredential(head) && mayNameUser(call)) return true;
    return sharesValue(values, [
      ...valuesOfRequest(head, requestBody),
      ...this.#ownResults.flatMap(valuesOfResult),
    ]);
  }

  #capture(shape: string, candidate: Candidate, call: Call): (delivery: Delivery) => void {
    const setup = this.#setup;
    const copy = "args" in call ? { ...call, args: decodeValue(encodeValue(call.args)) } : call;
    const captured = { call: copy, values: valuesOfCall(call).join("\0"), bytes: 0, order: setup.next() };
    const own: Captured = { ...captured, isInTransaction: this.#openTransactions > 0, deliveries: [] };
    candidate.calls.push(own);
    return (delivery) => {
      if (setup.candidates.get(shape) !== candidate) return;
      if (this.#exchange.hasCredentialAmong(valuesOfResult([delivery]))) return setup.set(shape, null);
      const stored = "value" in delivery ? encodeValue(delivery.value) : undefined;
      const bytes = 200 + ("bytes" in delivery ? delivery.bytes.length : JSON.stringify(stored ?? "").length);
      own.deliveries.push(
        stored === undefined ? copyOf(delivery) : ({ ...delivery, value: decodeValue(stored) } as Delivery),
      );
      own.bytes += bytes;
      setup.bytes += bytes;
      if (setup.bytes > MAX_BYTES) setup.set(shape, null);
    };
  }
}

/** Whether the step asks a model for anything but embeddings. */
export function writesText({ kind, call }: Pick<Step, "kind" | "call">): boolean {
  return kind.callsModel?.(call) === true && !("url" in call && /embed/i.test(call.url));
}

/** Set-up may have a transaction of its own, beside the request's. */
function isControl({ call }: Captured): boolean {
  return dbArgsOf(call)?.access === "control";
}

/** The stream that carries bytes to the program takes over their memory. */
function copyOf(delivery: Delivery): Delivery {
  if (delivery.type !== "data") return delivery;
  const { bytes, encoded } = delivery;
  return { ...delivery, bytes: Buffer.from(bytes), encoded: encoded && Buffer.from(encoded) };
}
