import { storedResponse } from "../../../analysis/step-record.ts";
import { type Json, tryParseJson } from "../../../base/json.ts";
import { BOOKKEEPING_FIELDS } from "../../../providers/bookkeeping.ts";
import { protocolOf } from "../../../providers/index.ts";
import { comparablePlaceholders } from "../../../redaction/placeholders.ts";
import type { Profile } from "../../../storage/profile.ts";
import { callsModel, type LoadedTape, type RecordedStep } from "../loaded-tape.ts";
import type { Progress } from "../progress.ts";
import { Comparison, type Ignored, type Place } from "./comparison.ts";
import { MadeUpValues } from "./made-up.ts";
import { hasServedClock } from "./served-clock.ts";
import {
  durationRule,
  PROCESS_ID,
  SESSION_ID,
  type TextRule,
  temporaryPathRule,
  uuidRule,
} from "./text-rules.ts";
import { todayRules } from "./today.ts";

/**
 * What may differ between a recording and its replay, beyond what every match lets pass: what a profile names, and
 * what a program makes up where Retake cannot serve its clock and randomness. docs/profiles.md argues each rule.
 */
export class Volatile {
  readonly madeUp: MadeUpValues;
  readonly #progress: Pick<Progress, "tape" | "folders" | "allow">;
  readonly #inRequests: Ignored;
  readonly #inStdout: Ignored;
  readonly #rules: Record<Place, TextRule[]>;
  /** Given where the program's clock and ids are served, so that a date or an id in a request is its own choice. */
  readonly #servedRules: Record<Place, TextRule[]> | undefined;

  /** `now` gives the real time, in milliseconds since 1970. */
  constructor(
    progress: Pick<Progress, "tape" | "mode" | "folders" | "allow">,
    profiles: readonly Profile[],
    now: () => number,
    programTexts?: () => Iterable<string>,
  ) {
    const { tape, folders } = progress;
    const patterns = profiles
      .flatMap(({ ignorePatterns = {} }) => Object.entries(ignorePatterns))
      .map(([name, source]) => [name, new RegExp(source, "g")] as const);
    this.#progress = progress;
    this.#inRequests = { patterns, fields: profiles.flatMap(({ ignoreFields = [] }) => ignoreFields) };
    this.#inStdout = {
      patterns,
      fields: profiles.flatMap(({ ignoreStdoutFields = [] }) => ignoreStdoutFields),
    };

    const { createdAt, process } = tape.tape.header;
    const [recordedAt, startedAt] = [Date.parse(createdAt), now()];
    const recording = { from: recordedAt, to: recordedAt + (tape.events.at(-1)?.t ?? 0) };
    const replay = () => ({ from: startedAt, to: now() });
    const today = todayRules(recording, replay);
    this.madeUp = new MadeUpValues(progress, { recording, replay, programTexts });
    const temporaryPath = temporaryPathRule((process?.folders?.slice(2) ?? []).map(folders.comparable));
    const duration = durationRule(() => Math.max(recording.to - recording.from, now() - startedAt));
    this.#rules = {
      other: today,
      "system prompt": [SESSION_ID, temporaryPath, ...today],
      output: [uuidRule(() => resultsOn(tape)), temporaryPath, duration, PROCESS_ID, ...today],
    };
    if (hasServedClock(tape))
      this.#servedRules = { ...this.#rules, other: [], "system prompt": [temporaryPath] };
  }

  /** Whether a call may match this step although its meaning differs. */
  appliesTo(step: RecordedStep): boolean {
    const { fields, patterns } = this.#inRequests;
    const hasProfile = fields.length > 0 || patterns.length > 0;
    return step.kind.isConnection && (hasProfile || isUnserved(step, this.#progress.tape));
  }

  /** Compares two meanings of a request, or of a message that is sent on `step`. */
  compareRequests(step: RecordedStep, recorded: Json, actual: Json): Comparison {
    const comparison = new Comparison(recorded, actual);
    if (!this.appliesTo(step)) return comparison;
    comparison.ignore(this.#inRequests);
    if (!isUnserved(step, this.#progress.tape)) return comparison;
    const isForModel = isModelRequest(step, recorded);
    const servedRules = step.parent?.start.kind === "process" ? undefined : this.#servedRules;
    if (isForModel && !servedRules) comparison.ignore({ fields: BOOKKEEPING_FIELDS, patterns: [] });
    return comparison.apply(servedRules ?? this.#rules, "other", { renamesIds: isForModel });
  }

  /** The texts of both runs' stdout, without the differences that are let pass. Those are listed as allowed. */
  comparableStdout(recorded: string, actual: string): [recorded: string, actual: string] {
    const { tape } = this.#progress;
    const { fields, patterns } = this.#inStdout;
    const comparison = new Comparison(recorded, actual);
    if (fields.length > 0) {
      const lines = new Comparison(jsonLines(recorded), jsonLines(actual));
      lines.ignore({ fields: fields.map((field) => `*.${field}`), patterns: [] });
      [comparison.recorded, comparison.actual] = [textOf(lines.recorded), textOf(lines.actual)];
      for (const { reason, message } of lines.causes)
        comparison.causes.add({ reason, message: `${message.replace("*.", "")} in stdout` });
    }
    comparison.ignore({ fields: [], patterns });
    if (isSupervised(tape) || [...tape.steps.values()].some((step) => isUnserved(step, tape)))
      comparison.apply(this.#rules, "output");
    this.accept(comparison, null);
    const pairing = this.madeUp.inStdout(String(comparison.recorded), String(comparison.actual));
    pairing.accept(null);
    return [String(comparison.recorded), String(pairing.actual)];
  }

  /**
   * Whether a tool that ran again gave the recorded output, but for what is volatile. Both are in stored form. If so,
   * what was let pass is listed as allowed at step `n`.
   */
  isSameOutput(n: number, recorded: Json, actual: Json): boolean {
    const comparable = (output: Json) =>
      this.#progress.folders.comparableValue(JSON.parse(comparablePlaceholders(JSON.stringify(output))));
    const comparison = new Comparison(comparable(recorded), comparable(actual))
      .ignore({ fields: [], patterns: this.#inRequests.patterns })
      .apply(this.#rules, "output");
    if (comparison.isEqual) this.accept(comparison, n);
    return comparison.isEqual;
  }

  /** Lists what a comparison that matched has let pass. */
  accept({ causes }: Comparison, step: number | null): void {
    for (const { reason, message } of causes) this.#progress.allow({ reason, step, message });
  }
}

/** Whether a request came through the proxy, from a program that has the real clock. */
function isUnserved({ kind, parent }: RecordedStep, tape: LoadedTape): boolean {
  return kind.isConnection && (isSupervised(tape) || parent?.start.kind === "process");
}

/** The path is not enough, since any service may have a `/messages` or a `/responses`. */
function isModelRequest(step: RecordedStep, body: Json): boolean {
  const { start } = step;
  return start.kind === "http" ? protocolOf(start.method, start.url, body) !== null : callsModel(step);
}

function resultsOn({ tape, steps }: LoadedTape): string[] {
  return [...steps.values()].map((step) => `${storedResponse(tape, step)} ${JSON.stringify(step.end)}`);
}

function isSupervised({ tape }: LoadedTape): boolean {
  return tape.header.process?.entry === "proxy";
}

/** Each line as its value if it is a JSON object or list, and else as its text. Printed over many lines, it is one. */
function jsonLines(text: string): Json[] {
  const parsed = (line: string) => (/^\s*[[{]/.test(line) ? tryParseJson(line) : undefined);
  const whole = parsed(text);
  return whole === undefined ? text.split("\n").map((line) => parsed(line) ?? line) : [whole];
}

function textOf(lines: Json): string {
  return [lines]
    .flat()
    .map((line) => (typeof line === "string" ? line : JSON.stringify(line)))
    .join("\n");
}
