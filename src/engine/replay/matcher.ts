import { canonicalJson, isRecord, type Json, tryParseJson, withoutFields } from "../../base/json.ts";
import { listIn } from "../../base/lists.ts";
import { BodyEncoder } from "../../redaction/body-encoder.ts";
import { matchedPart, storedRequestHeaders, storedUrl } from "../../redaction/credentials.ts";
import type { Scrubber } from "../../redaction/scrubber.ts";
import { comparablePlaceholders } from "../../redaction/secrets.ts";
import { commonEnds, opLength } from "../../tape/delta.ts";
import type { Encoded, StoredBody } from "../../tape/events.ts";
import { encodeValue, tagOf } from "../../tape/values.ts";
import type { Crossing } from "../crossing.ts";
import { binaryBody, textOrBytes } from "../recorder.ts";
import { describeStep, type RecordedStep, type Script } from "./script.ts";

/** How many waiting steps a request is compared with by meaning, after none has matched byte for byte. */
const CLOSE_COMPARISONS = 64;

/** A call in the form that is compared: what is called, and its body or arguments in stored form. */
export interface Asked {
  target: string;
  content: string;
  /** For a request with a text body: its number among them, and that body as a recorder would store it. */
  request?: { number: number; body: StoredBody };
}

/**
 * Finds the recorded step for a call: the earliest one not yet taken, made in the same tool, with the same
 * target and content. Changing these rules changes `rules.match`.
 */
export class Matcher {
  readonly #script: Script;
  readonly #scrubber: Scrubber;
  readonly #ignored: readonly string[];
  readonly #bodies: BodyEncoder;
  readonly #waiting = new Map<string, Set<RecordedStep>>();
  readonly #taken = new Map<string, RecordedStep[]>();
  /** By request number, the step whose body it equalled exactly. */
  readonly #equalTo = new Map<number, number>();
  #requests = 0;

  constructor(script: Script, scrubber: Scrubber, ignoreFields: readonly string[]) {
    this.#script = script;
    this.#scrubber = scrubber;
    this.#ignored = ignoreFields;
    this.#bodies = new BodyEncoder(scrubber);
    for (const step of script.steps.values()) {
      const key = keyOf(step.parent, describeStep(step));
      this.#waiting.set(key, (this.#waiting.get(key) ?? new Set()).add(step));
    }
  }

  ask(crossing: Crossing): Asked {
    if (crossing.kind !== "http") {
      const args = encodeValue(crossing.args, { mapText: this.#scrubber.scrub });
      return {
        target: `${crossing.kind} ${this.#scrubber.redact(crossing.name)}`,
        content: JSON.stringify(args),
      };
    }
    // For the credentials that it learns, which the recording removed from the body too.
    storedRequestHeaders(crossing.headers, this.#scrubber);
    const target = `${crossing.method} ${matchedPart(storedUrl(crossing.url, this.#scrubber))}`;
    const body = textOrBytes(crossing.body) ?? "";
    if (typeof body !== "string") return { target, content: binaryBody(body, this.#scrubber).base64 };
    const number = ++this.#requests;
    const encoded = this.#bodies.encode(number, body);
    return { target, content: encoded.text, request: { number, body: encoded.body } };
  }

  /** With `reuse`, a call made more often than recorded gets its last recorded result again. */
  take(asked: Asked, within: RecordedStep | undefined, { reuse = false } = {}): RecordedStep | undefined {
    const key = keyOf(within, asked.target);
    const waiting = this.#waiting.get(key) ?? new Set();
    const taken = listIn(this.#taken, key);
    const step = this.#find(asked, waiting);
    if (!step) return reuse ? this.#find(asked, new Set(taken.toReversed())) : undefined;
    waiting.delete(step);
    taken.push(step);
    return step;
  }

  /** Of the steps that could have come now, the one most like the call that came instead. */
  nearest(asked: Asked, candidates: readonly RecordedStep[]): RecordedStep | undefined {
    let best = candidates[0];
    let bestShared = -1;
    for (const step of candidates.filter((candidate) => describeStep(candidate) === asked.target)) {
      const { prefix, suffix } = commonEnds(this.#contentOf(step), asked.content);
      if (prefix + suffix > bestShared) [best, bestShared] = [step, prefix + suffix];
    }
    return best;
  }

  recorded(step: RecordedStep): Asked {
    return { target: describeStep(step), content: this.#contentOf(step) };
  }

  /** The content as a value, less all that matching leaves out. Text that is not JSON stays text. */
  meaning({ target, content }: Asked): Json {
    const text = comparablePlaceholders(content);
    const value = tryParseJson(text);
    if (value === undefined) return text;
    if (/^(tool|effect) /.test(target)) return withoutStacks(value);
    return withoutFields(value, this.#ignored);
  }

  #find(asked: Asked, steps: Set<RecordedStep>): RecordedStep | undefined {
    // Where fields are ignored, an exact match further on must not overtake an earlier one that is as good.
    if (this.#ignored.length === 0) {
      for (const step of steps) {
        const mayMatch = (textLength(step) ?? asked.content.length) === asked.content.length;
        if (!mayMatch || !(this.#isSameDelta(asked, step) || this.#contentOf(step) === asked.content))
          continue;
        if (asked.request) this.#equalTo.set(asked.request.number, step.start.n);
        return step;
      }
    }
    const meaning = steps.size > 0 ? canonicalJson(this.meaning(asked)) : "";
    let compared = 0;
    for (const step of steps) {
      if (++compared > CLOSE_COMPARISONS && this.#ignored.length === 0) break;
      const recorded = this.recorded(step);
      const isSame = canonicalJson(this.meaning(recorded)) === meaning;
      if (isSame && (this.#ignored.length > 0 || haveSameLongNumbers(recorded.content, asked.content)))
        return step;
    }
    return undefined;
  }

  /** The same change to the same text gives the same text, which spares rebuilding the whole history. */
  #isSameDelta({ request }: Asked, { start }: RecordedStep): boolean {
    const recorded = "body" in start ? start.body : undefined;
    if (!request || !("delta" in request.body) || !recorded || !("delta" in recorded)) return false;
    const hasSameBase = this.#equalTo.get(request.body.base) === recorded.base;
    return hasSameBase && JSON.stringify(request.body.delta) === JSON.stringify(recorded.delta);
  }

  #contentOf({ start }: RecordedStep): string {
    if ("args" in start) return JSON.stringify(start.args);
    if (start.body && "base64" in start.body) return start.body.base64;
    return this.#script.tape.requestText(start.n) ?? "";
  }
}

function keyOf(within: RecordedStep | undefined, target: string): string {
  return `${within?.start.n ?? 0} ${target}`;
}

function textLength({ start }: RecordedStep): number | undefined {
  const body = "body" in start ? start.body : undefined;
  if (!body || "base64" in body) return undefined;
  return "text" in body ? body.text.length : body.delta.reduce((sum, op) => sum + opLength(op), 0);
}

/** Parsing rounds integers beyond 2^53, which would make two different ids equal. */
function haveSameLongNumbers(a: string, b: string): boolean {
  const longNumbers = (text: string) =>
    String(
      text
        .match(/[:,[]\s*-?\d{16,}/g)
        ?.map((n) => n.slice(1).trim())
        .sort(),
    );
  return longNumbers(a) === longNumbers(b);
}

/** An error among a tool's arguments has line numbers in it, which any edit changes. */
function withoutStacks(value: Encoded): Json {
  if (Array.isArray(value)) return value.map(withoutStacks);
  if (!isRecord(value)) return value;
  const entries = Object.entries(value).filter(([key]) => key !== "stack" || tagOf(value) !== "error");
  return Object.fromEntries(entries.map(([key, field]) => [key, withoutStacks(field)]));
}
