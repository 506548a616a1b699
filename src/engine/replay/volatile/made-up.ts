import { storedResponse } from "../../../analysis/step-record.ts";
import { isRecord, type Json, tryParseJson } from "../../../base/json.ts";
import { listIn } from "../../../base/lists.ts";
import { decodeReply, protocolOf } from "../../../providers/index.ts";
import { tagOf } from "../../../tape/values.ts";
import { callsModel, type LoadedTape, type RecordedStep } from "../loaded-tape.ts";
import type { Progress } from "../progress.ts";
import {
  areInstantsAlike,
  differingParts,
  type IdKind,
  INSTANT,
  instantsOf,
  kindOfUuids,
  kindOfWords,
  LONG_WORD,
  UUID,
  wordsIn,
} from "./id-shapes.ts";
import { type Cause, MADE_UP_ID, type TextRule, withRecordedValues } from "./text-rules.ts";
import type { Period } from "./today.ts";

/**
 * Some ids and times of a Node program cannot be served, such as an id from a pool that an earlier request filled.
 * Today's then stands for the recorded one, if nothing gave either to the program. docs/replay.md has the rules.
 */

const MADE_UP_TIME: Cause = { reason: "date", message: "a time that the program read differs" };
/** A time may be rounded to seconds. */
const SLACK_MS = 1000;
const LANGCHAIN_SITE = /langchain.* \(framework\)$/;
/** How PostgreSQL writes bytes. */
const HEX_BYTES = /\\+x((?:[\da-f]{2})+)/g;

/** The outcome of one comparison, which counts for the run only once it is accepted. */
export interface Pairing {
  /** Today's value, with the recorded ids and times in place of its own. */
  actual: Json;
  accept(step: number | null): void;
}

export interface MadeUpOptions {
  recording: Period;
  replay(): Period;
  /** The program's files and environment. An id that is written there is a constant. */
  programTexts?: (() => Iterable<string>) | undefined;
}

type Followed = Pick<Progress, "tape" | "mode" | "allow">;

export class MadeUpValues {
  readonly #progress: Followed;
  readonly #options: MadeUpOptions;
  /** Each accepted pair, as the two values with a space between them. */
  readonly #pairs = new Set<string>();
  /** The words of the ids that are taken: by a pair, or by a call that has matched. */
  readonly #taken = new Set<string>();
  readonly #pairedTimes = new Set<string>();
  /** Matched steps whose words are not yet in `#taken`. Most replays never need them. */
  readonly #matched: RecordedStep[] = [];
  #given: Map<string | number, number> | undefined;
  #constants: Set<string> | undefined;
  #clockReads: Set<number>[] | undefined;
  #hasLangChainIds: boolean | undefined;
  /** LangGraph computes the ids of tasks and interrupts from that of a checkpoint, which is a UUID of version 6. */
  #hasPairedCheckpoint = false;

  constructor(progress: Followed, options: MadeUpOptions) {
    this.#progress = progress;
    this.#options = options;
  }

  /** Whether a call may match this step with other ids or times. */
  appliesTo(step: RecordedStep): boolean {
    return this.#pairs.size > 0 || this.#mayPairAnew(step);
  }

  noteMatched(step: RecordedStep): void {
    this.#matched.push(step);
  }

  inCall(step: RecordedStep, recorded: Json, actual: Json): Pairing {
    return this.#pair(recorded, actual, this.#mayPairAnew(step) ? step.position : undefined);
  }

  inResponse(recorded: Json, actual: Json): Pairing {
    return this.#pair(recorded, actual, Infinity);
  }

  inStdout(recorded: string, actual: string): Pairing {
    return this.#pairs.size > 0 ? this.#pair(recorded, actual, undefined) : { actual, accept() {} };
  }

  /** What a model or a tool is asked may hold only the pairs that a statement or a service has shown. */
  #mayPairAnew(step: RecordedStep): boolean {
    const { version, process } = this.#progress.tape.tape.header;
    const isOfNode = process?.entry !== "proxy" && step.parent?.start.kind !== "process";
    const { kind } = step.start;
    return version > 1 && isOfNode && (kind === "db" || (kind === "http" && !callsModel(step)));
  }

  /** `position` is where the tape has the recorded value. Without it, no new pair is made. */
  #pair(recorded: Json, actual: Json, position: number | undefined): Pairing {
    const [pairs, words, times] = [new Set<string>(), new Set<string>(), new Set<string>()];
    const causes = new Set<Cause>();
    let sides: Set<string>[] | undefined;

    let hasPairedCheckpoint = this.#hasPairedCheckpoint;

    const isNewId = (kind: IdKind | undefined, before: string, now: string, at: number) => {
      if (!kind || (kind === "digest" && !hasPairedCheckpoint)) return false;
      if (kind === "random" && this.#hasServedRandomness()) return false;
      const [old, fresh] = [ownWord(before, now), ownWord(now, before)];
      if (!old || !fresh || words.has(old) || words.has(fresh)) return false;
      // An id that both sides have stands for itself.
      sides ??= [recorded, actual].map((side) => new Set(wordsIn(JSON.stringify(side))));
      if (sides[0]?.has(fresh) || sides[1]?.has(old) || !this.#areMadeUp(old, fresh, at)) return false;
      words.add(old).add(fresh);
      return true;
    };
    const isNewUuid = (before: string, now: string, at: number) => {
      const isNew = isNewId(kindOfUuids(before, now), before, now, at);
      hasPairedCheckpoint ||= isNew && before[14] === "6";
      return isNew;
    };
    const isNewWord = (before: string, now: string, at: number) =>
      !before.match(UUID) && isNewId(kindOfWords(before, now, this.#wasThen), before, now, at);
    const isNewTime = (before: string, now: string, at: number) =>
      this.#arePresent(before, now, at) && Boolean(times.add(before));
    const rule = (
      cause: Cause,
      pattern: RegExp,
      isNew: (before: string, now: string, at: number) => boolean,
    ): TextRule => ({
      ...cause,
      pattern,
      allows: (before, now) => {
        const pair = (pattern === LONG_WORD ? pairOfWords(before, now) : [before, now]).join(" ");
        const isKnown = this.#pairs.has(pair) || pairs.has(pair);
        if (!isKnown && (position === undefined || !isNew(before, now, position))) return false;
        pairs.add(pair);
        causes.add(cause);
        return true;
      },
    });
    const rules = [
      rule(MADE_UP_ID, UUID, isNewUuid),
      rule(MADE_UP_TIME, INSTANT, isNewTime),
      rule(MADE_UP_ID, LONG_WORD, isNewWord),
    ];
    const inText = (before: string, now: string) =>
      rules.reduce((text, one) => (text === before ? text : withRecordedValues(before, text, one)), now);

    return {
      actual: mapTexts(recorded, actual, inText),
      accept: (step) => {
        this.#hasPairedCheckpoint = hasPairedCheckpoint;
        for (const pair of pairs) this.#pairs.add(pair);
        for (const word of words) this.#taken.add(word);
        for (const time of times) this.#pairedTimes.add(time);
        for (const cause of causes) this.#progress.allow({ ...cause, step });
      },
    };
  }

  /** A whole process fills its pools as it did when recorded. But LangChain makes fewer ids where a tool is served. */
  #hasServedRandomness(): boolean {
    const { tape } = this.#progress;
    this.#hasLangChainIds ??= tape.eventsOfType("reads").some(({ site }) => LANGCHAIN_SITE.test(site));
    return isWholeProcess(this.#progress) && !this.#hasLangChainIds;
  }

  readonly #wasThen = (ms: number): boolean => {
    const { from, to } = this.#options.recording;
    return ms >= from - SLACK_MS && ms <= to + SLACK_MS;
  };

  #areMadeUp(old: string, fresh: string, position: number): boolean {
    for (const { start } of this.#matched.splice(0))
      for (const word of wordsIn(JSON.stringify(start))) this.#taken.add(word);
    if (this.#taken.has(old) || this.#taken.has(fresh)) return false;
    if (this.#wasGiven(old, position) || this.#wasGiven(fresh, Infinity)) return false;
    this.#constants ??= new Set([...(this.#options.programTexts?.() ?? [])].flatMap(wordsIn));
    return !this.#constants.has(fresh);
  }

  /** Whether each side has its own present. Today's may also be another time that was read at the same site. */
  #arePresent(before: string, now: string, position: number): boolean {
    if (!areInstantsAlike(before, now)) return false;
    // Whole seconds equal a given time by chance.
    const isGiven = (ms: number) => ms % 1000 !== 0 && this.#wasGiven(ms, position);
    const isOwn = (ms: number) => this.#wasThen(ms) && (this.#pairedTimes.has(before) || !isGiven(ms));
    const { from, to } = this.#options.replay();
    const isNow = (ms: number) => ms <= to && ms >= (ms % 1000 === 0 ? from - SLACK_MS : from);
    const [recorded, actual] = [instantsOf(before).filter(isOwn), instantsOf(now)];
    if (recorded.length === 0) return false;
    if (actual.some(isNow)) return true;
    this.#clockReads ??= shiftingClockReadsOn(this.#progress);
    return this.#clockReads.some((site) =>
      [recorded, actual].every((side) => side.some((ms) => site.has(ms))),
    );
  }

  #wasGiven(value: string | number, before: number): boolean {
    this.#given ??= givenOn(this.#progress.tape);
    return (this.#given.get(value) ?? Infinity) < before;
  }
}

/** The longest word of an id that the other one lacks. */
function ownWord(id: string, other: string): string | undefined {
  const shared = wordsIn(other);
  return wordsIn(id)
    .filter((word) => !shared.includes(word))
    .sort((a, b) => b.length - a.length)[0];
}

/** A pair is the same with and without a prefix. */
function pairOfWords(before: string, now: string): string[] {
  const parts = differingParts(before, now);
  return parts[0].length > 4 ? parts : [before, now];
}

/** `actual` with `map` applied to each text, number and key that differs from the one in its place in `recorded`. */
function mapTexts(
  recorded: Json | undefined,
  actual: Json,
  map: (before: string, now: string) => string,
): Json {
  if (recorded === actual) return actual;
  if (typeof recorded === "string" && typeof actual === "string") return map(recorded, actual);
  if (typeof recorded === "number" && typeof actual === "number")
    return map(String(recorded), String(actual)) === String(recorded) ? recorded : actual;
  if (Array.isArray(recorded) && Array.isArray(actual))
    return actual.map((item, index) => mapTexts(recorded[index], item, map));
  if (!isRecord(recorded) || !isRecord(actual)) return actual;
  if (tagOf(actual) === "bytes" && "base64" in actual) return actual;
  const lost = Object.keys(recorded).filter((key) => !Object.hasOwn(actual, key));
  return Object.fromEntries(
    Object.entries(actual).map(([own, field]) => {
      const key = Object.hasOwn(recorded, own) ? own : map(lost.shift() ?? own, own);
      return [key, mapTexts(recorded[key], field, map)];
    }),
  );
}

/** By word or time, the position at which the tape first gives it to the program. */
function givenOn(tape: LoadedTape): Map<string | number, number> {
  const given = new Map<string | number, number>();
  const add = (stored: string, position: number) => {
    const text = stored.replace(HEX_BYTES, (_all, hex: string) => ` ${Buffer.from(hex, "hex")} `);
    for (const value of [...wordsIn(text), ...(text.match(INSTANT) ?? []).flatMap(instantsOf)])
      given.set(value, Math.min(position, given.get(value) ?? position));
  };
  add(
    JSON.stringify([tape.tape.header.command, tape.eventsOfType("run.input"), tape.eventsOfType("stdin")]),
    -1,
  );
  for (const step of tape.steps.values()) {
    const { firstResult, response, end, chunks } = step;
    const results = JSON.stringify([response, end, chunks.map(({ value }) => value), replyOf(tape, step)]);
    if (firstResult) add(`${results} ${storedResponse(tape.tape, step)}`, firstResult.position);
  }
  return given;
}

/** A stream cuts a model's words, and so its ids, into pieces. */
function replyOf({ tape }: LoadedTape, step: RecordedStep): unknown {
  const { start, response } = step;
  if (start.kind !== "http" || !response || !callsModel(step)) return undefined;
  const protocol = protocolOf(start.method, start.url, tryParseJson(tape.requestText(start.n) ?? ""));
  return protocol && decodeReply(protocol, { status: response.status, body: storedResponse(tape, step) });
}

/**
 * The times of each site that a replay may read more or less often, also rounded down to seconds. Those are a
 * framework's sites, and all sites of a run that was recorded with its process's caches already filled.
 */
function shiftingClockReadsOn(progress: Followed): Set<number>[] {
  const bySite = new Map<string, number[]>();
  for (const { site, values } of progress.tape.eventsOfType("reads")) {
    if (!site.startsWith("Date ") || (isWholeProcess(progress) && !site.endsWith(" (framework)"))) continue;
    for (const ms of values.map(Number)) listIn(bySite, site).push(ms, ms - (ms % 1000));
  }
  return [...bySite.values()].map((times) => new Set(times));
}

/** A server's start-up is a program's tape too, but it is served in any order. */
function isWholeProcess({ tape, mode }: Followed): boolean {
  return tape.tape.header.process?.entry === "program" && mode.isOrdered;
}
