import type { Scope } from "../../engine/run.ts";
import { filesOf } from "../../node/files/run-files.ts";
import { familyOf, type ProgramEnding } from "../../node/process/family.ts";
import { inScope } from "../../node/scope.ts";
import { runningChildren } from "../../node/system-clock.ts";
import { ProcessRun } from "../process/process-run.ts";
import { LINK_VARIABLE, type Link, readSpec, SPEC_VARIABLE } from "../spec.ts";
import { SUPERVISOR_SCRIPT } from "./supervisor.ts";

/** The run of a synchronous command, in the worker thread that serves it. Its tape is like a supervisor's. */
export interface ServedRun {
  scope: Scope;
  end(ending: ProgramEnding): void;
}

/** `env` is the command's, and says how it is linked to the run that started it. */
export function startServedRun(env: NodeJS.ProcessEnv, preload: string): ServedRun {
  // The command's own variables may hold secrets.
  Object.assign(process.env, env);
  const specText = env[SPEC_VARIABLE] ?? "";
  const spec = readSpec(specText);
  const link = JSON.parse(env[LINK_VARIABLE] ?? "") as Link;
  const thread = new ProcessRun({ spec, specText, link, preload, script: SUPERVISOR_SCRIPT });
  const { run } = thread.started;
  const scope = run.root;
  const onExit = filesOf(scope)?.beforeCommand(scope);
  runningChildren.add(thread);

  function end({ exitCode, stdout }: ProgramEnding): void {
    onExit?.();
    const wasCaptured = scope.read("proxy pipes stdout", () => stdout !== undefined);
    if (wasCaptured && stdout) familyOf(run)?.printed(stdout);
    else if (spec.replay) spec.replay.ignoreStdout = true;
    thread.end(exitCode);
  }

  return { scope, end: (ending) => inScope(scope, () => end(ending)) };
}
