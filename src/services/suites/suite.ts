import { messageOf, RetakeError } from "../../base/errors.ts";
import { isRecord } from "../../base/json.ts";
import { sumOfCosts } from "../../providers/prices.ts";
import { CheckNotRunnable } from "../check-command.ts";
import {
  type Baseline,
  type BaselineComparison,
  checkFirstBaseline,
  compareWithBaseline,
  passRateOf,
  readBaseline,
  writeBaseline,
} from "./baseline.ts";

/** Running and scoring the cases of suite mode, for programs and functions alike. */

/**
 * What a scoring function returns. A number is a score from 0 to 1, which passes from `passAt` up.
 *
 * @example
 * const score = ({ value }: { value: string }): Score => ({ passed: value.startsWith("Refunded"), note: value });
 */
export type Score = boolean | number | { passed: boolean; score?: number; note?: string };

export interface CaseResult {
  name: string;
  /** The new run, where one was made. */
  run: string | null;
  passed: boolean;
  score: number;
  note: string | null;
  costUsd: number | null;
  /** The cost leaves out something that has no known price. */
  costIsLowerBound?: true;
  durationMs: number;
}

/**
 * What `runSuite` returns.
 *
 * @example
 * const { passRate, gate }: SuiteResult = await runSuite({ cases, run, baseline: "baseline.json", tolerance: 0.1 });
 * console.log(passRate, gate.regressed);
 */
export interface SuiteResult {
  passed: number;
  failed: number;
  passRate: number;
  averageScore: number;
  costUsd: number | null;
  /** The cost leaves out something that has no known price. */
  costIsLowerBound?: true;
  /** The comparison with the baseline. */
  gate: BaselineComparison;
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
  /** Writes the pass rates to this file. With no `baseline` given, the suite is blocked only if no case passes. */
  saveBaseline?: string | undefined;
}

/** A case sets these while it runs, so that they are reported even if it throws. */
export type Attempt = Pick<CaseResult, "run" | "costUsd" | "costIsLowerBound">;

export interface RunnableCase {
  name: string;
  /** Runs the case and returns its score. If it throws, the case fails. */
  run(attempt: Attempt): Promise<unknown>;
}

interface Rules {
  /** `undefined` when the first baseline is being saved. */
  baseline: Baseline | undefined;
  saveBaseline: string | undefined;
  tolerance: number;
  times: number;
  passAt: number;
}

/** Checks the settings and reads the baseline. Call it first, so that a mistake is found before any paid call. */
export function suiteRules(settings: SuiteSettings): Rules {
  const { saveBaseline, tolerance = 0, times = 1, passAt = 0.5 } = settings;
  const isFirst = settings.baseline === undefined && saveBaseline !== undefined;
  const baseline = isFirst ? undefined : readBaseline(settings.baseline ?? 1);
  for (const [name, value] of Object.entries({ baseline: baseline?.passRate ?? 0, tolerance, passAt })) {
    if (!isFraction(value)) throw new RetakeError("bad_usage", `A suite's ${name} must be from 0 to 1`);
  }
  if (!Number.isInteger(times) || times < 1) {
    throw new RetakeError("bad_usage", "A suite's `times` must be a whole number, 1 or more");
  }
  return { baseline, saveBaseline, tolerance, times, passAt };
}

/** Runs every case, even after a failure. Saves the baseline if that was asked for and the suite is not blocked. */
export async function runCases(
  cases: readonly RunnableCase[],
  { baseline, saveBaseline, tolerance, times, passAt }: Rules,
  onResult?: (result: CaseResult) => unknown,
): Promise<SuiteResult> {
  const results: CaseResult[] = [];
  for (const one of cases) {
    for (let time = 0; time < times; time++) {
      const result = await runCase(one, passAt);
      results.push(result);
      await onResult?.(result);
    }
  }
  const gate = baseline
    ? compareWithBaseline(results, baseline, tolerance)
    : checkFirstBaseline(results, tolerance);
  if (saveBaseline && !gate.blocked) writeBaseline(saveBaseline, results);
  const passed = results.filter((result) => result.passed).length;
  return {
    passed,
    failed: results.length - passed,
    passRate: passRateOf(results),
    averageScore: results.reduce((sum, { score }) => sum + score, 0) / results.length,
    ...sumOfCosts(results),
    gate,
    results,
  };
}

async function runCase({ name, run }: RunnableCase, passAt: number): Promise<CaseResult> {
  const startedAt = performance.now();
  const attempt: Attempt = { run: null, costUsd: 0 };
  const scored = await run(attempt)
    .then((score) => readScore(score, passAt))
    .catch((error: unknown) => {
      if (error instanceof CheckNotRunnable) throw error;
      return { passed: false, score: 0, note: messageOf(error) };
    });
  return { name, ...scored, ...attempt, durationMs: Math.round(performance.now() - startedAt) };
}

/** Throws for any other value, so that a scoring function with a missing `return` fails its cases. */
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

function isFraction(value: unknown): value is number {
  return typeof value === "number" && value >= 0 && value <= 1;
}
