import { RetakeError } from "../../base/errors.ts";
import { type ReplayOptions, withLiveModel } from "../../launch/function/library.ts";
import { activeRun } from "../../sdk/host.ts";
import { findRun } from "../../storage/find-run.ts";
import { Store } from "../../storage/store.ts";
import { liveCost } from "../live-cost.ts";
import { readToolTrace, type ToolTrace } from "../snapshots/tool-trace.ts";
import { findTapes, tapeName } from "./find-tapes.ts";
import {
  type Attempt,
  runCases,
  type Score,
  type SuiteResult,
  type SuiteSettings,
  suiteRules,
} from "./suite.ts";

/** A case may have more fields, for `run` and `score` to read: an input and the expected answer, say. */
export interface SuiteCase {
  /** A tape's path, or a run in the store. */
  tape: string;
  name?: string | undefined;
}

/**
 * What the `score` function of `runSuite` is given.
 *
 * @example
 * const score = ({ value, trace, recorded }: ScoredRun<SuiteCase, string>) =>
 *   value.startsWith("Refunded") && trace.tools.length <= recorded.tools.length;
 */
export interface ScoredRun<Case, Value> {
  case: Case;
  /** What `run` returned. */
  value: Value;
  /** The id of the new run. */
  run: string;
  /** The tool calls of the new run. */
  trace: ToolTrace;
  /** The tool calls on the case's tape. */
  recorded: ToolTrace;
}

export interface SuiteOptions<Case extends SuiteCase, Value>
  extends SuiteSettings,
    Omit<ReplayOptions, "realtime"> {
  /** The cases, or a folder or glob in which each tape is one. */
  cases: readonly Case[] | string;
  run(one: Case): Value | PromiseLike<Value>;
  /** By default a case passes if it does not throw and every tool call is on its tape. */
  score?(run: ScoredRun<Case, Value>): Score | PromiseLike<Score>;
}

/** Runs a function once for each case, in this process, with the model live and tools served from the tape. */
export function runFunctionSuite<Case extends SuiteCase, Value>(
  options: SuiteOptions<Case, Value>,
): Promise<SuiteResult> {
  const rules = suiteRules(options);
  const store = new Store(options);
  const cases = casesOf(options.cases).map((one) => {
    if (typeof one?.tape !== "string") {
      throw new RetakeError("bad_usage", 'Each case needs a tape, as in { tape: "tapes/late-order.retake" }');
    }
    // Resolved before any case runs, since each new run changes what `last` means.
    const { path } = findRun(store, one.tape);
    return {
      name: one.name ?? one.tape,
      run: (attempt: Attempt) => runCase(one, path, store, options, attempt),
    };
  });
  return runCases(cases, rules);
}

function casesOf<Case extends SuiteCase>(cases: readonly Case[] | string): readonly Case[] {
  if (typeof cases !== "string") return cases;
  const cwd = process.cwd();
  return findTapes([cases], cwd).map((tape) => ({ tape, name: tapeName(tape, cwd) }) as Case);
}

async function runCase<Case extends SuiteCase, Value>(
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
    const { runId: run, value } = await withLiveModel(path, work, options);
    const [trace, recorded] = [readToolTrace(store, run), readToolTrace(store, path)];
    return options.score ? await options.score({ case: one, value, run, trace, recorded }) : true;
  } finally {
    if (attempt.run !== null && store.has(attempt.run))
      Object.assign(attempt, liveCost(store, [attempt.run]));
  }
}
