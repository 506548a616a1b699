import { existsSync } from "node:fs";
import { messageOf, RetakeError } from "../events/errors.ts";
import { isRecord } from "../events/json.ts";
import { readJsonObject } from "../store/store.ts";
import { sumOfKnown } from "./live-cost.ts";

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

/** A fall from 0.8 to 0.7 must fit in a tolerance of 0.1. */
const ROUNDING = 1e-9;

/** Plays every case, whatever becomes of the others. The settings are checked before anything is spent. */
export async function playSuite(
  cases: readonly SuiteCase[],
  settings: SuiteSettings,
  onResult?: (result: CaseResult) => unknown,
): Promise<SuiteResult> {
  const { tolerance = 0, times = 1, passAt = 0.5 } = settings;
  const baseline = readBaseline(settings.baseline ?? 1);
  for (const [name, value] of Object.entries({ baseline: baseline.passRate, tolerance, passAt })) {
    if (!isFraction(value)) throw new RetakeError("bad_usage", `A suite's ${name} must be from 0 to 1`);
  }
  if (cases.length === 0 || !Number.isInteger(times) || times < 1) {
    throw new RetakeError("bad_usage", "A suite needs at least one case, and `times` of 1 or more");
  }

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
    gate: gateOf(results, baseline, tolerance),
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
    .catch((error: unknown) => ({ passed: false, score: 0, note: messageOf(error) }));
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
