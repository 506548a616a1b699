import type { LoadedTape } from "../../engine/replay/loaded-tape.ts";
import { incomplete, type Mismatch, missing } from "../../engine/replay/mismatch.ts";
import { launchersOf } from "../followed-tapes.ts";
import { neverAnswered } from "../requests/request-report.ts";
import type { RunSpec, TapeRef } from "../spec.ts";
import type { ThreadReport, WorkDir } from "../work-dir.ts";
import type { Exit } from "./spawn.ts";

export interface Verdict {
  mismatch: Mismatch | undefined;
  /** The program was ended at the point where the recorded one had been killed. */
  endedAtKill: boolean;
}

/** Combines what each thread of a program reported about the tape that it followed. */
export function readReports(
  workDir: WorkDir,
  { record, replay }: RunSpec,
  tape: LoadedTape,
  exit: Exit,
): Verdict {
  const tapes = replay?.tapes ?? [];
  const reports = workDir.reports();
  function reportOf(id: string): ThreadReport | undefined {
    const candidates = reports.filter((report) => report.tape === id);
    return candidates.find(({ isTentative }) => !isTentative) ?? candidates.at(-1);
  }

  const root = reportOf(tape.tape.header.id);
  const endedAtKill = root?.endedAtKill ?? false;
  const inOrder = [reports.find(({ wasStopped }) => wasStopped), ...tapes.map(({ id }) => reportOf(id))];
  const failed = inOrder.find((report) => report?.mismatch);
  if (failed?.mismatch) return { mismatch: attributed(failed.mismatch, failed.tape, tapes), endedAtKill };
  if (replay?.startup && !root)
    return { mismatch: neverAnswered(workDir, tape.tape.header.id, exit), endedAtKill };
  const [firstStep] = tape.steps.values();
  if (record) {
    const wasLaunched = !tapes[0]?.parent || workDir.isClaimed(tape.tape.header.id) || root !== undefined;
    return { mismatch: !wasLaunched && firstStep ? missing(firstStep) : undefined, endedAtKill };
  }

  // A replay must also have used every tape, and exited as the recording did.
  const wasFollowed = (id: string) => workDir.isClaimed(id) || reportOf(id) !== undefined;
  const mismatch =
    (!root && firstStep
      ? missing(firstStep, "was killed, or started no Node process that made this call")
      : undefined) ??
    incomplete(tape) ??
    neverStarted(tapes, wasFollowed) ??
    // The tape of a linked child holds its own exit code, and not that of the command which led to it.
    (endedAtKill || replay?.startup || (tape.tape.header.parent && launchersOf(tapes).length > 0)
      ? undefined
      : differentExit(tape, exit));
  return { mismatch, endedAtKill };
}

function attributed(mismatch: Mismatch, tapeId: string, tapes: TapeRef[]): Mismatch {
  const linked = tapes.slice(1).find(({ id }) => id === tapeId);
  if (!linked) return mismatch;
  const where = linked.parent?.key ?? "the launcher";
  return { ...mismatch, message: `${mismatch.message} (in ${where}, run ${tapeId})` };
}

function neverStarted(tapes: TapeRef[], wasFollowed: (id: string) => boolean): Mismatch | undefined {
  // A child that a tool started is skipped with that tool, and so are its own children.
  const absent = tapes
    .slice(1)
    .find(
      ({ id, parent }) => parent && parent.step === undefined && wasFollowed(parent.run) && !wasFollowed(id),
    );
  if (!absent) return undefined;
  const message = `The program never started ${absent.script ?? absent.parent?.key}, which is recorded as run ${absent.id}`;
  return { step: null, reason: "missing", message, advice: { type: "record again" } };
}

function differentExit({ end }: LoadedTape, { code }: Exit): Mismatch | undefined {
  if (end?.exitCode === undefined || end.status === "interrupted" || end.exitCode === code) return undefined;
  const message = `Every step matched, but the program exited with ${code}, and the recorded one with ${end.exitCode}`;
  return { step: null, reason: "exit_code", message, advice: { type: "see output" } };
}
