import { existsSync } from "node:fs";
import { messageOf, RetakeError } from "../../base/errors.ts";
import { isRecord } from "../../base/json.ts";
import { readJsonObject } from "../../storage/store.ts";
import { CheckNotRunnable } from "../check-command.ts";
import { sumOfKnown } from "../live-cost.ts";

/** Scoring and the gate of suite mode, which the command line and the library share. */

/** A number is a score from 0 to 1, and passes at `passAt`. */
export type Score = boolean | number | { passed: boolean; score?: number; note?: string };

export interface CaseResult {
  name: string;
  /** The new run, where one was made. */
  run: string | null;
  passed: boolean;
  score: number;
  note: string | null;
  costUsd: number | null;
  durationMs: number;
}

export interface Gate {
  baselinePassRate: number;
  tolerance: number;
  /** This pass rate less the baseline's. */
  delta: number;
  blocked: boolean;
  reason: string;
  /** Cases that never failed in the baseline, and did now. */
  regressed: string[];
}

export interface SuiteResult {
  passed: number;
  failed: number;
  passRate: number;
  averageScore: number;
  costUsd: number | null;
  gate: Gate;
  results: CaseResult[];
}

export interface SuiteSettings {
  /** A pass rate from 0 to 1, or the path of a saved baseline. By default every case must pass. */
  baseline?: number | string | undefined;
  /** How far the pass rate may fall below the baseline. 0 by default. */
  tolerance?: number | undefined;
  /** How often each case is run. */
  times?: number | undefined;
  /** The lowest numeric score that passes. 0.5 by default. */
  passAt?: number | undefined;
  /** Writes the pass rates to this file. Without a `baseline` to hold them against, one pass is enough. */
  saveBaseline?: string | undefined;
}

/** Filled in by a case as it goes, so that one which throws still has its run and cost. */
export type Attempt = Pick<CaseResult, "run" | "costUsd">;

export interface SuiteCase {
  name: string;
  /** Runs the case and scores it. Throwing fails it. */
  play(attempt: Attempt): Promise<unknown>;
}

interface Baseline {
  passRate: number;
  /** The pass rate of each case, by name. */
  cases: Record<string, unknown>;
}

interface Rules {
  /** `undefined` for a first baseline, which has nothing to be held against. */
  baseline: Baseline | undefined;
  tolerance: number;
  times: number;
  passAt: number;
}

/** A fall from 0.8 to 0.7 must fit in a tolerance of 0.1. */
const ROUNDING = 1e-9;

/** Checks the settings and reads the baseline, before anything is spent. */
export function suiteRules(settings: SuiteSettings): Rules {
  const { tolerance = 0, times = 1, passAt = 0.5 } = settings;
  const isFirst = settings.baseline === undefined && settings.saveBaseline !== undefined;
  const baseline = isFirst ? undefined : readBaseline(settings.baseline ?? 1);
  for (const [name, value] of Object.entries({ baseline: baseline?.passRate ?? 0, tolerance, passAt })) {
    if (!isFraction(value)) throw new RetakeError("bad_usage", `A suite's ${name} must be from 0 to 1`);
  }
  if (!Number.isInteger(times) || times < 1) {
    throw new RetakeError("bad_usage", "A suite's `times` must be a whole number, 1 or more");
  }
  return { baseline, tolerance, times, passAt };
}

/** Plays every case, whatever becomes of the others. */
export async function playSuite(
  cases: readonly SuiteCase[],
  { baseline, tolerance, times, passAt }: Rules,
  onResult?: (result: CaseResult) => unknown,
): Promise<SuiteResult> {
  const results: CaseResult[] = [];
  for (const one of cases) {
    for (let time = 0; time < times; time++) {
      const result = await playCase(one, passAt);
      results.push(result);
      await onResult?.(result);
    }
  }
  const passed = results.filter((result) => result.passed).length;
  return {
    passed,
    failed: results.length - passed,
    passRate: passRateOf(results),
    averageScore: results.reduce((sum, { score }) => sum + score, 0) / results.length,
    costUsd: sumOfKnown(results.map(({ costUsd }) => costUsd)),
    gate: baseline ? gateOf(results, baseline, tolerance) : firstGate(results, tolerance),
    results,
  };
}

/** The text of a baseline file. It holds no ids or times, so it changes only when the outcomes do. */
export function baselineText({ passRate, results }: SuiteResult): string {
  const rateOf = (name: string) => passRateOf(results.filter((result) => result.name === name));
  const cases = Object.fromEntries(results.map(({ name }) => [name, rateOf(name)]));
  return `${JSON.stringify({ passRate, cases } satisfies Baseline, null, 2)}\n`;
}

async function playCase({ name, play }: SuiteCase, passAt: number): Promise<CaseResult> {
  const startedAt = performance.now();
  const attempt: Attempt = { run: null, costUsd: 0 };
  const scored = await play(attempt)
    .then((score) => readScore(score, passAt))
    .catch((error: unknown) => {
      if (error instanceof CheckNotRunnable) throw error;
      return { passed: false, score: 0, note: messageOf(error) };
    });
  return { name, ...scored, ...attempt, durationMs: Math.round(performance.now() - startedAt) };
}

/** An answer that is not understood fails the case: a forgotten `return` must not pass everything. */
function readScore(answer: unknown, passAt: number): Pick<CaseResult, "passed" | "score" | "note"> {
  if (typeof answer === "boolean") return { passed: answer, score: Number(answer), note: null };
  if (isFraction(answer)) return { passed: answer >= passAt, score: answer, note: null };
  const { passed, score = Number(passed), note } = isRecord(answer) ? answer : {};
  if (typeof passed === "boolean" && isFraction(score)) {
    return { passed, score, note: note === undefined ? null : String(note) };
  }
  throw new Error(
    `The score was ${JSON.stringify(answer)}, not a boolean, a number from 0 to 1, or { passed, score?, note? }`,
  );
}

function gateOf(results: CaseResult[], baseline: Baseline, tolerance: number): Gate {
  const passRate = passRateOf(results);
  const delta = passRate - baseline.passRate;
  const blocked = delta < -tolerance - ROUNDING;
  const percent = (rate: number) => `${Number((rate * 100).toFixed(1))}%`;
  const reason = `the pass rate is ${percent(passRate)}, against a baseline of ${percent(baseline.passRate)} with a tolerance of ${percent(tolerance)}`;
  const regressed = results.filter(({ name, passed }) => !passed && baseline.cases[name] === 1);
  return {
    baselinePassRate: baseline.passRate,
    tolerance,
    delta,
    blocked,
    reason: blocked ? reason : "ok",
    regressed: [...new Set(regressed.map(({ name }) => name))],
  };
}

/** A missing key fails every case alike, and a baseline of 0 would never block anything again. */
function firstGate(results: CaseResult[], tolerance: number): Gate {
  const gate = gateOf(results, { passRate: 0, cases: {} }, tolerance);
  if (results.some(({ passed }) => passed)) return gate;
  return { ...gate, blocked: true, reason: "no case passed, so there is no baseline worth saving" };
}

function readBaseline(source: number | string): Baseline {
  if (typeof source === "number") return { passRate: source, cases: {} };
  const { passRate, cases } = readJsonObject(source) ?? {};
  if (typeof passRate === "number") return { passRate, cases: isRecord(cases) ? cases : {} };
  const problem = existsSync(source) ? 'holds no "passRate"' : "does not exist";
  throw new RetakeError("bad_input", `The baseline ${source} ${problem}`, {
    hint: "Save one first, or give a pass rate from 0 to 1.",
  });
}

function passRateOf(results: CaseResult[]): number {
  return results.filter(({ passed }) => passed).length / results.length;
}

function isFraction(value: unknown): value is number {
  return typeof value === "number" && value >= 0 && value <= 1;
}
