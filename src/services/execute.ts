import type { Action, ForkRequest, ResumeRequest } from "../launch/actions.ts";
import type { Launched, ProgramRequest, Report } from "../launch/program/run-program.ts";

/** Runs a program under Retake. The controller is loaded on first use, since most commands only read. */

export type { ForkRequest, Launched, Report };

export type ProgramOptions = Omit<ProgramRequest, "action">;
/** `run` is an id, a prefix of one, a name, `last` or the path of a tape. */
export type TapeOptions = ProgramOptions & { run: string };

export function recordProgram(options: ProgramOptions): Promise<Launched> {
  return execute(options, { type: "record" });
}

export function replayProgram(options: TapeOptions): Promise<Launched> {
  return execute(options, { type: "replay", run: options.run });
}

export function forkProgram(options: TapeOptions & ForkRequest): Promise<Launched> {
  const { run, at, result, fail, model, system, live } = options;
  return execute(options, { type: "fork", run, at, result, fail, model, system, live });
}

export function resumeProgram(options: TapeOptions & ResumeRequest): Promise<Launched> {
  const { run, rerun, result } = options;
  return execute(options, { type: "resume", run, rerun, result });
}

/** Calls the model live, and serves tools from the tape by name and arguments. A call that it lacks diverges. */
export function runWithLiveModel(options: TapeOptions): Promise<Launched> {
  return execute(options, { type: "live model", run: options.run });
}

/** The command that replaying this run would start. Throws what `replayProgram` would throw before starting it. */
export async function commandFor(options: TapeOptions): Promise<string[]> {
  const { planRun } = await import("../launch/plan.ts");
  const { provenance, source } = planRun(
    { ...options, action: { type: "replay", run: options.run } },
    "program",
  );
  source?.tape.tape.close();
  return provenance.command;
}

async function execute(options: ProgramOptions, action: Action): Promise<Launched> {
  const { runProgram } = await import("../launch/program/run-program.ts");
  return runProgram({ ...options, action });
}
