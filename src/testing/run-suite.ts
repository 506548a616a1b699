import { RetakeError } from "../base/errors.ts";
import { runFunctionSuite, type SuiteCase, type SuiteOptions } from "../services/suites/function-suite.ts";
import type { SuiteResult } from "../services/suites/suite.ts";

/**
 * Thrown by `runSuite` when the pass rate falls too far. `result` is what it would have returned.
 *
 * @example
 * try {
 *   await runSuite({ cases: "tapes", run: () => handle("A1") });
 * } catch (error) {
 *   if (error instanceof SuiteBlocked) console.table(error.result.results);
 *   throw error;
 * }
 */
export class SuiteBlocked extends Error {
  override readonly name = "SuiteBlocked";
  readonly result: SuiteResult;

  constructor(result: SuiteResult) {
    const failures = result.results.filter(({ passed }) => !passed);
    const lines = failures.map(({ name, note, score }) => `${name}: ${note ?? `scored ${score}`}`);
    super([`The suite is blocked: ${result.gate.reason}`, ...lines].join("\n"));
    this.result = result;
  }
}

/**
 * Runs each case with the model live and its tools served from its tape. A tool call that is not on the tape does
 * not run, and fails the case.
 *
 * @example
 * await runSuite({
 *   cases: [{ tape: "tapes/late-order.retake", order: "A1" }],
 *   run: ({ order }) => handle(order),
 *   score: ({ value, case: { order } }) => value === `Refunded ${order}`,
 *   baseline: 0.9,
 *   tolerance: 0.05,
 * });
 *
 * @throws {SuiteBlocked} If the pass rate falls below the baseline by more than the tolerance.
 * @throws {RetakeError} If an option is not valid, or a tape or the baseline file is missing. No case has run then.
 */
export async function runSuite<Case extends SuiteCase, Value>(
  options: SuiteOptions<Case, Value>,
): Promise<SuiteResult> {
  if (typeof options?.run !== "function" || !options.cases?.length) {
    throw new RetakeError(
      "bad_usage",
      "runSuite needs at least one of `cases`, and a function `run` that runs one",
    );
  }
  const result = await runFunctionSuite(options);
  if (result.gate.blocked) throw new SuiteBlocked(result);
  return result;
}
