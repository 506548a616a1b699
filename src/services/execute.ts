import { EXIT, RetakeError } from "../base/errors.ts";
import type { Action, ForkRequest, ResumeRequest } from "../launch/actions.ts";
import type { Launched as Ended, ProgramRequest, Report } from "../launch/program/run-program.ts";

/** Runs a program under Retake. The controller is loaded on first use, since most commands only read. */

export type { ForkRequest, Report };

export interface Launched extends Ended {
  /** What the working folder was given, where `appliesFiles` is set and that was not refused. */
  applied?: { folder: string; count: number };
}

export type ProgramOptions = Omit<ProgramRequest, "action">;
/** `run` is an id, a prefix of one, a name, `last` or the path of a tape. */
export type TapeOptions = ProgramOptions & { run: string };

export function recordProgram(options: ProgramOptions): Promise<Launched> {
  return execute(options, { type: "record" });
}

export function replayProgram(options: TapeOptions): Promise<Launched> {
  return execute(options, { type: "replay", run: options.run });
}

/** With `changesNoRow`, not even the database writes of live tools are sent. */
export function forkProgram(
  options: TapeOptions & ForkRequest,
  { changesNoRow = false } = {},
): Promise<Launched> {
  const { run, at, result, fail, model, system, live } = options;
  return execute(options, { type: "fork", run, at, result, fail, model, system, live, changesNoRow });
}

export function resumeProgram(options: TapeOptions & ResumeRequest): Promise<Launched> {
  const { run, rerun, result } = options;
  return execute(options, { type: "resume", run, rerun, result });
}

/** Calls the model live, and serves tools from the tape by name and arguments. A call that it lacks diverges. */
export function runWithLiveModel(options: TapeOptions): Promise<Launched> {
  return execute(options, { type: "live model", run: options.run });
}

/** What replaying this run would start, and where. Throws what `replayProgram` would throw before that. */
export async function commandFor(options: TapeOptions): Promise<{ command: string[]; cwd: string }> {
  const { planRun } = await import("../launch/plan.ts");
  const { provenance, source } = planRun(
    { ...options, action: { type: "replay", run: options.run } },
    "program",
  );
  source?.tape.tape.close();
  return provenance;
}

async function execute(options: ProgramOptions, action: Action): Promise<Launched> {
  const { runProgram } = await import("../launch/program/run-program.ts");
  const ended = await runProgram({ ...options, action });
  const [id] = ended.runs;
  return ended.appliesFiles && id !== undefined ? applyFiles(options, id, ended) : ended;
}

/** A run whose work did not reach the folder must not look like a success. */
async function applyFiles({ store, say }: ProgramOptions, id: string, ended: Ended): Promise<Launched> {
  const { ChangedFiles } = await import("./files.ts");
  try {
    const { folder, applied } = new ChangedFiles(store, id).apply();
    return { ...ended, applied: { folder, count: applied.length } };
  } catch (error) {
    if (!(error instanceof RetakeError)) throw error;
    say?.(
      `the run's changes were not applied. ${error.message}. Once that is put right: retake files ${id} --apply. Or write them to a new folder: retake files ${id} --to DIR`,
    );
    return { ...ended, exitCode: ended.exitCode || EXIT.refused };
  }
}
