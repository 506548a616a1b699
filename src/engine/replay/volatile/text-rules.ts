import type { Allowance } from "../../../base/divergence.ts";
import { commonEnds } from "../../../tape/delta.ts";
import { escapeRegExp } from "../folders.ts";

/** Text that differs between two runs of any program whose clock and randomness Retake cannot serve. */

export type Cause = Pick<Allowance, "reason" | "message">;

export interface TextRule extends Cause {
  /** Finds the values. It is global, and takes linear time. */
  pattern: RegExp;
  /** Whether one value may stand for another. By default any may. */
  allows?(recorded: string, actual: string): boolean;
}

const UUID = String.raw`[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}`;
const NUMBER = String.raw`\d{1,12}(?:\.\d{1,20})?(?:e-\d\d?)?`;
const TIME_UNIT = String.raw`(?:[nµum]?s|(?:milli|micro)?sec(?:ond)?s?|min(?:ute)?s?)\b`;
/** In milliseconds. Smaller units count as nothing. */
const UNITS = [
  [/^h/, 3_600_000],
  [/^(m$|min)/, 60_000],
  [/^s/, 1000],
  [/^(ms|milli)/, 1],
] as const;
const ROUNDING_MS = 1000;
/** What stands between a name and its value in text, in JSON, and in JSON inside JSON. */
const IS = String.raw`[\\"']{0,3} ?[:=#]? {0,4}`;
/** `mktemp` and its like make up at least six characters, and two such names may share their first or last. */
const MIN_RANDOM_LENGTH = 4;
const MIN_RANDOM_DIGITS = 6;

/** A measured duration is no longer than its run, which has lasted `runMs()`. A number with no unit may be any. */
export function durationRule(runMs: () => number): TextRule {
  return {
    reason: "volatile",
    message: "a duration differs",
    pattern: new RegExp(
      String.raw`(?<![\w.])(?:\d{1,4}h ?)?(?:\d{1,4}m ?)?${NUMBER} ?${TIME_UNIT}|(?=\d)(?<=(?:duration|elapsed|latency|[_-]ms|[_-]seconds)[a-z_]{0,12}${IS})(?<![\d.])${NUMBER}`,
      "gi",
    ),
    allows: (...durations) => durations.every((text) => millisecondsIn(text) <= runMs() + ROUNDING_MS),
  };
}

function millisecondsIn(duration: string): number {
  const parts = duration.toLowerCase().matchAll(new RegExp(`(${NUMBER}) ?([a-zµ]*)`, "g"));
  let total = 0;
  for (const [, number, unit = ""] of parts)
    total += Number(number) * (UNITS.find(([name]) => name.test(unit))?.[1] ?? 0);
  return total;
}

export const PROCESS_ID: TextRule = {
  reason: "volatile",
  message: "a process id differs",
  pattern: new RegExp(String.raw`(?=\d)(?<=(?:(?:\b|_)p[pg]?ids?|\bprocess[ _]?id)${IS})\d{1,7}\b`, "gi"),
};

export const MADE_UP_ID: Cause = { reason: "volatile", message: "an id that the program made up differs" };

/** A made-up UUID is new, so it is in none of the `results()` that the tape gives the program. */
export function uuidRule(results: () => string[]): TextRule {
  const pattern = new RegExp(UUID, "gi");
  let given: Set<string> | undefined;
  return {
    ...MADE_UP_ID,
    pattern,
    allows(_recorded, actual) {
      given ??= new Set(results().flatMap((text) => text.match(pattern) ?? []));
      return !given.has(actual);
    },
  };
}

export const SESSION_ID: TextRule = {
  ...MADE_UP_ID,
  pattern: new RegExp(String.raw`session[\w -]{0,8}\W{1,6}${UUID}`, "gi"),
  allows: (recorded, actual) => recorded.slice(0, -36) === actual.slice(0, -36),
};

/** `folders` are the run's own temporary folders, as they are compared. */
export function temporaryPathRule(folders: readonly string[]): TextRule {
  const starts = folders.map(escapeRegExp);
  return {
    reason: "volatile",
    message: "the made-up name of a temporary file or folder differs",
    pattern: new RegExp(
      String.raw`(?:${[...starts, "/tmp", "/var/folders"].join("|")})[\\/][\w.\\/-]{1,1024}`,
      "g",
    ),
    allows(recorded, actual) {
      const [before = [], now = []] = [recorded, actual].map((path) => path.split(/[\\/]/));
      return before.length === now.length && before.every((name, at) => isSameTemporary(name, now[at] ?? ""));
    },
  };
}

/** Whether two names differ only as the names from one `mktemp` template do. */
function isSameTemporary(recorded: string, actual: string): boolean {
  if (recorded === actual) return true;
  const { prefix, suffix } = commonEnds(recorded, actual);
  const parts = [recorded, actual].map((name) => name.slice(prefix, name.length - suffix));
  const [before = "", now = ""] = parts;
  if (parts.every((part) => /^\d+$/.test(part))) return before.length >= MIN_RANDOM_DIGITS;
  const areWords = !/^\.?tmp/.test(recorded) && parts.every((part) => /^[A-Z]?[a-z._-]+$/.test(part));
  return !areWords && before.length === now.length && before.length >= MIN_RANDOM_LENGTH;
}

/** `actual` with the recorded value in place of each that `rule` allows. Values are paired in order. */
export function withRecordedValues(recorded: string, actual: string, rule: TextRule): string {
  const values = recorded.match(rule.pattern);
  if (!values) return actual;
  let index = 0;
  return actual.replace(rule.pattern, (value) => {
    const before = values[index++] ?? value;
    return before !== value && (rule.allows?.(before, value) ?? true) ? before : value;
  });
}
