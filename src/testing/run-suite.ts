import { resolve } from "node:path";
import { RetakeError } from "../base/errors.ts";
import { type ReplayOptions, rehearse } from "../launch/in-process.ts";
import { activeRun } from "../sdk/host.ts";
import { liveCost } from "../services/live-cost.ts";
import { readToolTrace, type ToolTrace } from "../services/snapshots/tool-trace.ts";
import { findTapes, tapeName } from "../services/suites/find-tapes.ts";
import {
  type Attempt,
  baselineText,
  playSuite,
  type Score,
  type SuiteResult,
  type SuiteSettings,
  suiteRules,
} from "../services/suites/suite.ts";
import { findRun } from "../storage/find-run.ts";
import { Store } from "../storage/store.ts";
import { writeWhole } from "./files.ts";

/** Add what `run` and `score` need, such as an input and the expected answer. */
export interface SuiteCase {
  /** A tape's path, or a run in the store. */
  tape: string;
  name?: string | undefined;
}

export interface ScoredRun<Case, Value> {
  case: Case;
  value: Value;
  run: string;
  trace: ToolTrace;
  recorded: ToolTrace;
}

export interface SuiteOptions<Case extends SuiteCase, Value>
  extends SuiteSettings,
    Omit<ReplayOptions, "realtime"> {
  /** The cases, or a folder or glob in which each tape is one. */
  cases: readonly Case[] | string;
  run(one: Case): Value | PromiseLike<Value>;
  /** Without it, a case passes if it does not throw and every tool call is on its tape. */
  score?(run: ScoredRun<Case, Value>): Score | PromiseLike<Score>;
}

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
 * Runs each case with the model live and its tools served from its tape. A call that is not on the tape fails
 * the case. Throws `SuiteBlocked` where the pass rate falls below the baseline by more than the tolerance.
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
  const rules = suiteRules(options);
  const store = new Store(options);
  const cases = casesOf(options.cases).map((one) => {
    if (typeof one?.tape !== "string") {
      throw new RetakeError("bad_usage", 'Each case needs a tape, as in { tape: "tapes/late-order.retake" }');
    }
    // Pinned before anything is spent, since `last` comes to mean another run.
    const { path } = findRun(store, one.tape);
    const play = (attempt: Attempt) => playCase(one, path, store, options, attempt);
    return { name: one.name ?? one.tape, play };
  });

  const result = await playSuite(cases, rules);
  if (result.gate.blocked) throw new SuiteBlocked(result);
  if (options.saveBaseline) writeWhole(resolve(options.saveBaseline), baselineText(result));
  return result;
}

function casesOf<Case extends SuiteCase>(cases: readonly Case[] | string): readonly Case[] {
  if (typeof cases !== "string") return cases;
  const cwd = process.cwd();
  return findTapes([cases], cwd).map((tape) => ({ tape, name: tapeName(tape, cwd) }) as Case);
}

async function playCase<Case extends SuiteCase, Value>(
  one: Case,
  path: string,
  store: Store,
  options: SuiteOptions<Case, Value>,
  attempt: Attempt,
): Promise<Score> {
  function work() {
    attempt.run = activeRun()?.runId ?? null;
    return options.run(one);
  }
  try {
    const { runId: run, value } = await rehearse(path, work, options);
    const [trace, recorded] = [readToolTrace(store, run), readToolTrace(store, path)];
    return options.score ? await options.score({ case: one, value, run, trace, recorded }) : true;
  } finally {
    if (attempt.run !== null && store.has(attempt.run)) attempt.costUsd = liveCost(store, [attempt.run]);
  }
}
