import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { messageOf, RetakeError } from "../../base/errors.ts";
import type { Store } from "../../storage/store.ts";
import { runCheck } from "../check-command.ts";
import { runWithLiveModel } from "../execute.ts";
import { liveCost } from "../live-cost.ts";
import { readToolTrace, type ToolTrace } from "../snapshots/tool-trace.ts";
import {
  type CaseResult,
  type RunnableCase,
  runCases,
  type SuiteResult,
  type SuiteSettings,
  suiteRules,
} from "./suite.ts";
import { launchTape, type TapeTest, type TapeTestOptions } from "./tape-tests.ts";

/** What a scoring function is given for a program that exited with 0. */
export interface ProgramRun {
  name: string;
  tape: string;
  run: string;
  stdout: string;
  trace: ToolTrace;
  recorded: ToolTrace;
}

type Scorer = (run: ProgramRun) => unknown;

export interface ProgramSuiteSettings extends SuiteSettings {
  /** The path of a module whose default export scores each run. */
  score?: string | undefined;
  /** A shell command to use in place of `score`. With neither, a run passes if it exits with 0. */
  check?: string | undefined;
  /** Called once the settings have been checked, with the number of runs that will be made. */
  onStart?: ((runs: number) => void) | undefined;
  onResult?: ((result: CaseResult) => unknown) | undefined;
}

/** Runs each tape's program with the model live and tools served from the tape, and scores the new runs. */
export async function runProgramSuite(
  tests: readonly TapeTest[],
  options: TapeTestOptions,
  settings: ProgramSuiteSettings,
): Promise<SuiteResult> {
  const score = await scorerFor(settings, options.store);
  const rules = suiteRules(settings);
  settings.onStart?.(tests.length * rules.times);
  return runCases(
    tests.map((test) => programCase(test, options, score)),
    rules,
    settings.onResult,
  );
}

function programCase(test: TapeTest, options: TapeTestOptions, score: Scorer): RunnableCase {
  const { store } = options;
  return {
    name: test.name,
    async run(attempt) {
      const launched = await launchTape(test, options, runWithLiveModel);
      const { runs, divergence, exitCode, stdout = "", stderr = "" } = launched;
      const [run = null] = runs;
      Object.assign(attempt, { run, ...liveCost(store, runs) });
      if (divergence) throw new Error([divergence.message, divergence.diff].filter(Boolean).join("\n"));
      if (exitCode !== 0) throw new Error(`The program exited with ${exitCode}\n${stderr}`.trim());
      if (run === null) throw new Error("The program ended without a step, so there is no run to score");

      const [trace, recorded] = [readToolTrace(store, run), readToolTrace(store, test.path)];
      return score({ name: test.name, tape: test.path, run, stdout, trace, recorded });
    },
  };
}

function scorerFor({ score, check }: ProgramSuiteSettings, store: Store): Scorer | Promise<Scorer> {
  if (score !== undefined && check !== undefined) {
    throw new RetakeError("bad_usage", "A run cannot be scored by both --score and --check", {
      hint: "Choose one.",
    });
  }
  if (score !== undefined) return loadScorer(score);
  return check === undefined ? () => true : checkScorer(check, store);
}

function checkScorer(check: string, store: Store): Scorer {
  return async ({ run, stdout, tape }) => {
    const env = { RETAKE_TAPE: tape };
    const { passed, output } = await runCheck(check, { run, stdout, exitCode: 0 }, { store, env });
    return { passed, note: output.trim() || (passed ? undefined : "The check failed") };
  };
}

async function loadScorer(file: string): Promise<Scorer> {
  const hint = 'A scoring module looks like: export default ({ stdout }) => stdout.includes("Refunded");';
  const loaded: { default?: unknown } = await import(pathToFileURL(resolve(file)).href).catch((cause) => {
    const problem = messageOf(cause).replace(/ imported from .*|\n.*/s, "");
    throw new RetakeError("bad_input", `${file} could not be loaded: ${problem}`, { hint, cause });
  });
  if (typeof loaded.default === "function") return loaded.default as Scorer;
  throw new RetakeError("bad_input", `The default export of ${file} is not a function`, { hint });
}
