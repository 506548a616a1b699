import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { messageOf, RetakeError } from "../../base/errors.ts";
import { rehearseProgram } from "../../launch/fork.ts";
import type { Store } from "../../storage/store.ts";
import { runCheck } from "../check-command.ts";
import { liveCost } from "../live-cost.ts";
import { readToolTrace, type ToolTrace } from "../snapshots/tool-trace.ts";
import type { SuiteCase } from "./suite.ts";
import { launchTape, type TapeTest, type TapeTestOptions } from "./tape-tests.ts";

/** What a scoring function is given for a program that ended well. */
export interface ProgramRun {
  name: string;
  tape: string;
  run: string;
  stdout: string;
  trace: ToolTrace;
  recorded: ToolTrace;
}

export type Scorer = (run: ProgramRun) => unknown;

/** A case of suite mode: the model is live, and tools are served from the tape. */
export function programCase(test: TapeTest, options: TapeTestOptions, score: Scorer): SuiteCase {
  const { store } = options;
  return {
    name: test.name,
    async play(attempt) {
      const launched = await launchTape(test, options, rehearseProgram);
      const { runs, divergence, exitCode, stdout = "", stderr = "" } = launched;
      const [run = null] = runs;
      Object.assign(attempt, { run, costUsd: liveCost(store, runs) });
      if (divergence) throw new Error([divergence.message, divergence.diff].filter(Boolean).join("\n"));
      if (exitCode !== 0) throw new Error(`The program exited with ${exitCode}\n${stderr}`.trim());
      if (run === null) throw new Error("The program ended without a step, so there is no run to score");

      const [trace, recorded] = [readToolTrace(store, run), readToolTrace(store, test.path)];
      return score({ name: test.name, tape: test.path, run, stdout, trace, recorded });
    },
  };
}

export function checkScorer(check: string, store: Store): Scorer {
  return async ({ run, stdout, tape }) => {
    const env = { RETAKE_TAPE: tape };
    const { passed, output } = await runCheck(check, { run, stdout, exitCode: 0 }, { store, env });
    return { passed, note: output.trim() || (passed ? undefined : "The check failed") };
  };
}

export async function loadScorer(file: string): Promise<Scorer> {
  const hint = 'A scoring module looks like: export default ({ stdout }) => stdout.includes("Refunded");';
  const loaded: { default?: unknown } = await import(pathToFileURL(resolve(file)).href).catch((cause) => {
    const problem = messageOf(cause).replace(/ imported from .*|\n.*/s, "");
    throw new RetakeError("bad_input", `${file} could not be loaded: ${problem}`, { hint, cause });
  });
  if (typeof loaded.default === "function") return loaded.default as Scorer;
  throw new RetakeError("bad_input", `The default export of ${file} is not a function`, { hint });
}
