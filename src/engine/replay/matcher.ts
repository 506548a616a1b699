import { canonicalJson, type Json, type JsonObject } from "../../base/json.ts";
import { listIn } from "../../base/lists.ts";
import { BodyEncoder } from "../../redaction/body-encoder.ts";
import { bindPlaceholders, differsOnlyInSecrets, learnFromRecording } from "../../redaction/comparison.ts";
import { holdsPlaceholder } from "../../redaction/placeholders.ts";
import { scrubEvent } from "../../redaction/scrub-event.ts";
import type { Scrubber } from "../../redaction/scrubber.ts";
import { commonEnds, opLength } from "../../tape/delta.ts";
import type { StoredBody } from "../../tape/events.ts";
import type { Call } from "../boundary.ts";
import type { StartFields, StepKind, StoredCall } from "../kinds/step-kind.ts";
import { kindOf } from "../step-kinds.ts";
import { describeDifference, describeTextDifference } from "./difference.ts";
import { childOf, describeStep, type LoadedTape, type RecordedStep } from "./loaded-tape.ts";
import { MatchedHistory } from "./matched-history.ts";
import { changed, extra, type Mismatch, otherStep } from "./mismatch.ts";
import type { Progress } from "./progress.ts";
import type { StandingResults } from "./standing-results.ts";
import type { Comparison } from "./volatile/comparison.ts";
import type { Pairing } from "./volatile/made-up.ts";
import type { Volatile } from "./volatile/volatile.ts";

/** How many waiting steps a call is compared with by meaning, after none has matched exactly. */
const MAX_COMPARED_BY_MEANING = 64;

/** A call of the running program, stored as a recorder would store it. */
export interface Query extends StoredCall {
  kind: StepKind;
  key: string;
  content: string;
  /** Its number among the queries, which the delta of a later one names as its base. */
  number: number;
  /** The key of a child that runs again, which is all that is matched. */
  child: string | undefined;
}

/**
 * Finds the recorded step for a call: the earliest one not yet taken, made in the same tool, with the same
 * key and content. Changing these rules, or those of a kind, changes `rules.match`.
 */
export class Matcher {
  readonly #tape: LoadedTape;
  readonly #progress: Progress;
  readonly #scrubber: Scrubber;
  readonly #ignoreFields: readonly string[];
  readonly #volatile: Volatile;
  readonly #standing: StandingResults;
  readonly #bodies: BodyEncoder;
  readonly #history = new MatchedHistory();
  readonly #waiting = new Map<string, Set<RecordedStep>>();
  readonly #taken = new Map<string, RecordedStep[]>();
  /** By query number, the step whose body it equalled exactly. */
  readonly #equalTo = new Map<number, number>();
  /** By key, the description of its steps, as today's rules redact it. It is filled when first needed. */
  #descriptions: Map<string, string> | undefined;
  readonly #keys = new Set<string>();
  #queries = 0;

  constructor(
    progress: Progress,
    scrubber: Scrubber,
    ignoreFields: readonly string[],
    volatile: Volatile,
    standing: StandingResults,
  ) {
    const { tape } = progress;
    this.#tape = tape;
    this.#progress = progress;
    this.#scrubber = scrubber;
    this.#ignoreFields = ignoreFields;
    this.#volatile = volatile;
    this.#standing = standing;
    this.#bodies = new BodyEncoder(scrubber);
    for (const step of tape.steps.values()) {
      if (progress.optional.has(step)) continue;
      this.#keys.add(this.#keyOf(step.kind, step.start));
      const key = scopedKey(step.parent, this.#keyOf(step.kind, step.start));
      this.#waiting.set(key, (this.#waiting.get(key) ?? new Set()).add(step));
    }
  }

  query(call: Call): Query {
    const kind = kindOf(call);
    const number = ++this.#queries;
    const stored = kind.store(call, { n: number, scrubber: this.#scrubber, bodies: this.#bodies });
    const child = "child" in call && call.replay === "run" ? call.child : undefined;
    return {
      ...stored,
      kind,
      number,
      child,
      key: this.#recordedKey(kind, stored.start),
      content: kind.content(stored),
    };
  }

  /** The earliest step not yet taken that has the query's key, whatever its content. */
  peek({ key }: Query, tool: RecordedStep | undefined): RecordedStep | undefined {
    return this.#waiting.get(scopedKey(tool, key))?.values().next().value;
  }

  /** The step that `take` would give. With `reuse`, it may be one that was taken before. With `isStrict`, made-up values must be equal too. */
  find(
    query: Query,
    tool: RecordedStep | undefined,
    { reuse = false, isStrict = false } = {},
  ): RecordedStep | undefined {
    const key = scopedKey(tool, query.key);
    const steps = [...(this.#waiting.get(key) ?? []), ...((reuse && this.#taken.get(key)) || [])];
    // A body that is still to come cannot be compared.
    if (query.kind.upload?.isStreamed(query.start)) return steps[0];
    return this.#find(query, steps) ?? (isStrict ? undefined : this.#findPaired(query, tool)?.step);
  }

  /** With `reuse`, a call that is made more often than it was recorded gets its last recorded result again. */
  take(query: Query, tool: RecordedStep | undefined, { reuse = false } = {}): RecordedStep | undefined {
    const key = scopedKey(tool, query.key);
    const same = this.#find(query, this.#waiting.get(key) ?? []);
    const paired = same ? undefined : this.#findPaired(query, tool);
    const step = same ?? paired?.step;
    if (!step) return reuse ? this.#find(query, listIn(this.#taken, key).toReversed()) : undefined;
    paired?.pairing.accept(step.start.n);
    this.#volatile.madeUp.noteMatched(step);
    this.#waiting.get(paired?.key ?? key)?.delete(step);
    listIn(this.#taken, paired?.key ?? key).push(step);
    return step;
  }

  /** Says how a call that matched nothing differs from the most similar of the steps that could have come. */
  explain(query: Query, candidates: readonly RecordedStep[]): Mismatch {
    const { kind, start, content } = query;
    const nearest = this.#nearest(query, candidates);
    if (!nearest) return extra(this.#tape, kind.describe(start), content);
    if (this.#keyOf(nearest.kind, nearest.start) !== query.key)
      return otherStep(nearest, kind.describe(start));

    learnFromRecording(kind.content(this.#stored(nearest)), content, this.#scrubber);
    const mask = this.#standing.maskFor(query);
    const [recorded, actual] = [
      this.#scrubbedAgain(mask(this.#stored(nearest))),
      this.#scrubbedAgain(mask(query)),
    ];
    const conflict = kind.conflict?.(nearest.start, start, this.#tape.tape);
    const left = this.#compare(nearest, recorded, this.#meaning(kind, actual));
    const diff = conflict
      ? describeTextDifference(...conflict)
      : describeDifference(
          left.recorded,
          this.#volatile.madeUp.inCall(nearest, left.recorded, left.actual).actual,
        );
    return changed(nearest, diff || describeTextDifference(kind.content(recorded), kind.content(actual)));
  }

  #find(query: Query, steps: Iterable<RecordedStep>): RecordedStep | undefined {
    const { kind, start } = query;
    if (query.child) return [...steps].find((step) => childOf(step) === query.child);
    const isStreamed = kind.upload?.isStreamed(start);
    const isCompatible = (step: RecordedStep) =>
      kind.upload?.isStreamed(step.start) === isStreamed &&
      !kind.conflict?.(step.start, start, this.#tape.tape);

    const isExact = (step: RecordedStep) => {
      if (!this.#hasSameContent(query, step) || !isCompatible(step)) return false;
      this.#equalTo.set(query.number, step.start.n);
      // A delta has all that is new, so the history need not be searched.
      const stored = JSON.stringify(start);
      bindPlaceholders(stored, stored, this.#scrubber);
      return true;
    };

    const meansTheSame = (step: RecordedStep) => isCompatible(step) && this.#meansTheSame(step, query);

    // Where differences are let pass, a later exact match must not win over an earlier one that is as good.
    if (this.#ignoreFields.length > 0) return firstOf(steps, meansTheSame);
    const [next] = steps;
    if (next && this.#volatile.appliesTo(next) && (isExact(next) || meansTheSame(next))) return next;
    return firstOf(steps, isExact) ?? firstOf(steps, meansTheSame, MAX_COMPARED_BY_MEANING);
  }

  /** The earliest waiting step that differs only in ids and times that the program made up, also in its address. */
  #findPaired(
    query: Query,
    tool: RecordedStep | undefined,
  ): { step: RecordedStep; key: string; pairing: Pairing } | undefined {
    const { kind, start } = query;
    if (query.child || kind.upload?.isStreamed(start)) return undefined;
    const { madeUp } = this.#volatile;
    const own = scopedKey(tool, query.key);
    const isAlike = (key: string) => key === own || ("url" in start && key.length === own.length);
    const candidates = [...this.#waiting]
      .filter(([key]) => isAlike(key))
      .flatMap(([key, steps]) => [...steps].map((step) => ({ key, step })))
      .filter(({ step }) => step.kind === kind && step.parent === tool && madeUp.appliesTo(step))
      .sort((a, b) => a.step.position - b.step.position);
    const mask = this.#standing.maskFor(query);
    for (const { key, step } of candidates.slice(0, MAX_COMPARED_BY_MEANING)) {
      if (kind.upload?.isStreamed(step.start) || kind.conflict?.(step.start, start, this.#tape.tape))
        continue;
      const [recorded, actual] = [mask(this.#stored(step)), mask(query)];
      const left = this.#compare(step, recorded, this.#meaning(kind, actual));
      const pairing = madeUp.inCall(step, [key, left.recorded], [own, left.actual]);
      const [before, now] = [canonicalJson([key, left.recorded]), canonicalJson(pairing.actual)];
      const isSame = before === now || differsOnlyInSecrets(before, now, this.#scrubber);
      if (isSame && haveSameLongNumbers(kind.content(recorded), kind.content(actual)))
        return { step, key, pairing };
    }
    return undefined;
  }

  #meansTheSame(step: RecordedStep, query: Query): boolean {
    const recorded = this.#stored(step);
    if (recorded.text === undefined || query.text === undefined) return this.#accepts(step, recorded, query);
    const { texts, remember } = this.#history.newIn(recorded.text, query.text);
    // Fast path: only what is new is compared. That may not be enough to decode, so a failure proves nothing.
    const isNewTheSame =
      texts && this.#accepts(step, { ...recorded, text: texts[0] }, { ...query, text: texts[1] });
    if (!isNewTheSame && !this.#accepts(step, recorded, query)) return false;
    remember();
    return true;
  }

  /** Whether two calls have one meaning. If so, what was let pass is listed, and their secrets are bound. */
  #accepts(step: RecordedStep, storedBefore: StoredCall, storedNow: StoredCall): boolean {
    const { kind } = step;
    const mask = this.#standing.maskFor(storedNow);
    const [recorded, actual] = [mask(storedBefore), mask(storedNow)];
    const comparison = this.#compare(step, recorded, this.#meaning(kind, actual));
    const isSame = comparison.isEqual;
    if (!isSame && !this.#differsOnlyInSecrets(step, recorded, actual)) return false;
    const [before, now] = [kind.content(recorded), kind.content(actual)];
    if (this.#ignoreFields.length === 0 && !haveSameLongNumbers(before, now)) return false;
    bindPlaceholders(before, now, this.#scrubber);
    if (isSame && before !== now) this.#noteAllowed(step, recorded, actual);
    this.#volatile.accept(comparison, step.start.n);
    return true;
  }

  #compare(step: RecordedStep, recorded: StoredCall, actual: Json): Comparison {
    return this.#volatile.compareRequests(step, this.#meaning(step.kind, recorded), actual);
  }

  /** Each kind of difference is listed once, at the first step that has it. */
  #noteAllowed(step: RecordedStep, recorded: StoredCall, actual: StoredCall): void {
    const { kind } = step;
    const allow = (reason: "field" | "folder", message: string, differs: (stored: StoredCall) => Json) => {
      if (this.#progress.allowed.has(message)) return;
      if (canonicalJson(differs(recorded)) !== canonicalJson(differs(actual)))
        this.#progress.allow({ reason, step: step.start.n, message });
    };
    if (this.#progress.folders.differ) {
      const message = "a call names another working, home or temporary folder";
      allow("folder", message, (stored) => kind.meaning(stored, this.#ignoreFields));
    }
    for (const field of this.#ignoreFields) {
      const others = this.#ignoreFields.filter((other) => other !== field);
      allow("field", `the ignored field ${field} differs`, (stored) => this.#meaning(kind, stored, others));
    }
  }

  /** The tape may have been written with fewer rules than today's, or scrubbed with more than this process knows. */
  #differsOnlyInSecrets(step: RecordedStep, recorded: StoredCall, actual: StoredCall): boolean {
    const { kind } = step;
    if (!holdsPlaceholder(kind.content(actual)) && !holdsPlaceholder(kind.content(recorded))) return false;
    const meaning = this.#meaning(kind, this.#scrubbedAgain(actual));
    const left = this.#compare(step, this.#scrubbedAgain(recorded), meaning);
    const [before, now] = [canonicalJson(left.recorded), canonicalJson(left.actual)];
    return before === now || differsOnlyInSecrets(before, now, this.#scrubber);
  }

  /** The key of the recorded steps that a call may match. An address or a name may hold a secret too. */
  #recordedKey(kind: StepKind, start: StartFields): string {
    const key = this.#keyOf(kind, start);
    if (this.#keys.has(key)) return key;
    const { redact } = this.#scrubber.forStoredText;
    this.#descriptions ??= new Map(
      [...this.#tape.steps.values()].map((step) => [
        this.#keyOf(step.kind, step.start),
        redact(describeStep(step)),
      ]),
    );
    const actual = kind.describe(start);
    for (const [other, recorded] of this.#descriptions)
      if (differsOnlyInSecrets(recorded, actual, this.#scrubber)) return other;
    return key;
  }

  #scrubbedAgain({ start, text }: StoredCall): StoredCall {
    const scrubber = this.#scrubber.forStoredText;
    if (text !== undefined) return { start, text: scrubber.redact(text) };
    return { start: scrubEvent(start as unknown as JsonObject, scrubber) as unknown as StartFields };
  }

  #hasSameContent(query: Query, step: RecordedStep): boolean {
    const [recorded, actual] = [bodyOf(step.start), bodyOf(query.start)];
    if ((textLength(recorded) ?? query.content.length) !== query.content.length) return false;
    // Fast path: the same delta on the same base gives the same text, so the history need not be rebuilt.
    if (recorded && actual && "delta" in recorded && "delta" in actual) {
      const hasSameBase = this.#equalTo.get(actual.base) === recorded.base;
      if (hasSameBase && JSON.stringify(actual.delta) === JSON.stringify(recorded.delta)) return true;
    }
    return step.kind.content(this.#stored(step)) === query.content;
  }

  #nearest(query: Query, candidates: readonly RecordedStep[]): RecordedStep | undefined {
    let best = candidates[0];
    let bestShared = -1;
    for (const step of candidates.filter(({ kind, start }) => this.#keyOf(kind, start) === query.key)) {
      const { prefix, suffix } = commonEnds(step.kind.content(this.#stored(step)), query.content);
      if (prefix + suffix > bestShared) [best, bestShared] = [step, prefix + suffix];
    }
    return best;
  }

  #stored({ start }: RecordedStep): StoredCall {
    return { start, text: bodyOf(start) && this.#tape.tape.requestText(start.n) };
  }

  #meaning(kind: StepKind, stored: StoredCall, ignoreFields = this.#ignoreFields): Json {
    return this.#progress.folders.comparableValue(kind.meaning(stored, ignoreFields));
  }

  #keyOf(kind: StepKind, start: StartFields): string {
    return this.#progress.folders.comparable(keyOf(kind, start));
  }
}

export function keyOf(kind: StepKind, start: StartFields): string {
  return kind.key?.(start) ?? kind.describe(start);
}

function firstOf<Item>(
  items: Iterable<Item>,
  fits: (item: Item) => boolean,
  limit = Infinity,
): Item | undefined {
  let tried = 0;
  for (const item of items) {
    if (++tried > limit) break;
    if (fits(item)) return item;
  }
  return undefined;
}

function scopedKey(tool: RecordedStep | undefined, key: string): string {
  return `${tool?.start.n ?? 0} ${key}`;
}

function bodyOf(start: StartFields): StoredBody | undefined {
  return "body" in start ? start.body : undefined;
}

function textLength(body: StoredBody | undefined): number | undefined {
  if (!body || "base64" in body) return undefined;
  return "text" in body ? body.text.length : body.delta.reduce((sum, op) => sum + opLength(op), 0);
}

/** Parsing rounds integers beyond 2^53, which would make two different ids equal. */
export function haveSameLongNumbers(a: string, b: string): boolean {
  const longNumbers = (text: string) =>
    (text.match(/[:,[]\s*-?\d{16,}/g) ?? []).map((match) => match.slice(1).trim()).sort();
  return longNumbers(a).join() === longNumbers(b).join();
}
