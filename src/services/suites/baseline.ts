import { existsSync, lstatSync, writeFileSync } from "node:fs";
import { writeFileAtomically } from "../../base/atomic-write.ts";
import { RetakeError } from "../../base/errors.ts";
import { isRecord } from "../../base/json.ts";
import { readJsonObject } from "../../storage/store.ts";

/** A suite's baseline: the pass rates that later runs of the suite are compared with. */

export interface Baseline {
  passRate: number;
  /** The pass rate of each case, by name. */
  cases: Record<string, unknown>;
}

export interface BaselineComparison {
  baselinePassRate: number;
  tolerance: number;
  /** The suite's pass rate minus the baseline's. */
  delta: number;
  blocked: boolean;
  reason: string;
  /** The cases that always passed in the baseline and failed this time. */
  regressed: string[];
}

type Results = readonly { name: string; passed: boolean }[];

/** Absorbs floating-point error, so that a fall from 0.8 to 0.7 is within a tolerance of 0.1. */
const ROUNDING = 1e-9;

export function passRateOf(results: Results): number {
  return results.filter(({ passed }) => passed).length / results.length;
}

/** `source` is a pass rate, or the path of a saved baseline. */
export function readBaseline(source: number | string): Baseline {
  if (typeof source === "number") return { passRate: source, cases: {} };
  const { passRate, cases } = readJsonObject(source) ?? {};
  if (typeof passRate === "number") return { passRate, cases: isRecord(cases) ? cases : {} };
  const problem = existsSync(source) ? 'holds no "passRate"' : "does not exist";
  throw new RetakeError("bad_input", `The baseline ${source} ${problem}`, {
    hint: "Save one first, or give a pass rate from 0 to 1.",
  });
}

/** The file has no ids or times in it, so it changes only when the outcomes do. */
export function writeBaseline(path: string, results: Results): void {
  const rateOf = (name: string) => passRateOf(results.filter((result) => result.name === name));
  const cases = Object.fromEntries(results.map(({ name }) => [name, rateOf(name)]));
  const text = `${JSON.stringify({ passRate: passRateOf(results), cases } satisfies Baseline, null, 2)}\n`;
  // A link or a device is written to, since a rename would replace it.
  const isReplaceable = lstatSync(path, { throwIfNoEntry: false })?.isFile() ?? true;
  (isReplaceable ? writeFileAtomically : writeFileSync)(path, text);
}

export function compareWithBaseline(
  results: Results,
  baseline: Baseline,
  tolerance: number,
): BaselineComparison {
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

/** Blocks if no case passed, as happens without an API key: a saved pass rate of 0 could never block again. */
export function checkFirstBaseline(results: Results, tolerance: number): BaselineComparison {
  const comparison = compareWithBaseline(results, { passRate: 0, cases: {} }, tolerance);
  if (results.some(({ passed }) => passed)) return comparison;
  return { ...comparison, blocked: true, reason: "no case passed, so there is no baseline worth saving" };
}
