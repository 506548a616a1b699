import type { Delivery } from "../engine/boundary.ts";
import type { LoadedTape } from "../engine/replay/loaded-tape.ts";
import type { ReplayHost, ReplaySpec } from "../engine/replay/replay-host.ts";
import { Replayer } from "../engine/replay/replayer.ts";
import { Run, type RunOptions, type Step } from "../engine/run.ts";
import { TapeSink } from "../engine/tape-sink.ts";
import { createActiveRun } from "../node/active-run.ts";
import { statementOfRequest } from "../node/databases/http-requests.ts";
import { installBoundaries } from "../node/install.ts";
import { isLoadedChunk } from "../node/patching/bundle-seen.ts";
import { programTexts } from "../node/program-texts.ts";
import { setScoreSettings } from "../node/scores.ts";
import { observeStep } from "../node/step-observers.ts";
import { systemClock, systemClockIn } from "../node/system-clock.ts";
import { type ActiveRun, host } from "../sdk/host.ts";
import { attachFiles, type FilesRole, foldersOf } from "./files/attach-files.ts";
import type { TrackedFiles } from "./files/tracked-files.ts";
import { requirePolicy } from "./policy-file.ts";
import { profilesOf } from "./profiles/profiles.ts";
import { type Origin, RunTape } from "./run-tape.ts";
import type { RunSpec } from "./spec.ts";

export interface Following {
  tape: LoadedTape;
  spec: ReplaySpec;
  host: Omit<ReplayHost, "captures">;
}

interface Listeners {
  /** Given where the run's events are held until `TapeSink.keep`. */
  onFull?: (() => void) | undefined;
  /** Called as each step is created. The function that it returns sees each result. */
  watch?: ((step: Step) => ((delivery: Delivery) => void) | undefined) | undefined;
  /** The program's own listeners hear nothing of the run's steps, which are copies. */
  isSilent?: boolean;
}

export interface StartedRun {
  run: Run;
  active: ActiveRun;
  /** Absent for a replay. */
  tape: RunTape | undefined;
  /** Absent for a recording. */
  replayer: Replayer | undefined;
  files: TrackedFiles;
}

/**
 * Starts a run in this thread. Every run begins here, whether it is a function, a process or a worker. The caller
 * then runs its code in `run.root`, asks `replayer.finish()` how it went, and ends it with `run.close()`.
 */
export function startRun(
  spec: RunSpec,
  origin: Origin & FilesRole & Listeners & Pick<RunOptions, "serverSecrets">,
  following: Following | undefined,
): StartedRun {
  installBoundaries();
  const recordedIn = following?.tape.tape.header.process?.folders;
  const tape =
    spec.record && new RunTape(spec, spec.record, { ...origin, folders: foldersOf(spec, recordedIn) });
  const policy = spec.policy === undefined ? undefined : requirePolicy(spec.policy);
  const run: Run = new Run({
    clock: following ? systemClockIn(() => run.root) : systemClock,
    env: process.env,
    sink: tape && new TapeSink(tape, systemClock, { isFork: following !== undefined, onFull: origin.onFull }),
    redact: spec.redact,
    serverSecrets: origin.serverSecrets,
    observe(step) {
      const watchers = [
        origin.watch?.(step),
        origin.isSilent ? undefined : observeStep(step, active, policy),
      ];
      if (!watchers.some(Boolean)) return undefined;
      return (delivery) => {
        for (const watcher of watchers) watcher?.(delivery);
      };
    },
  });
  const active = createActiveRun(run, {
    identity: tape ?? { runId: origin.follows ?? "none", parentRunId: origin.parentRunId },
    policy,
    onLateOutcome: (decisionId, outcome) => tape?.saveLateOutcome(decisionId, outcome),
  });
  const replayer =
    following &&
    new Replayer(
      run,
      following.tape,
      { ...following.spec, profiles: profilesOf(following.tape, spec.profiles) },
      {
        ...following.host,
        captures: host,
        statementOfRequest,
        isLoadedChunk,
        programTexts,
        folders: foldersOf(spec),
        onLive(step, skipped) {
          if (spec.hasRealFiles) files.view?.release();
          following.host.onLive?.(step, skipped);
        },
      },
    );
  if (replayer) run.strategy = replayer;
  const hasEffects = !spec.replay || Boolean(spec.record && (spec.hasRealFiles || spec.appliesFiles));
  setScoreSettings(run, { store: spec.storeMount ?? spec.store, redact: spec.redact, hasEffects });
  if (following) keepLabels(following.tape, run);
  const files = attachFiles(run, spec, origin, tape, replayer);
  return { run, active, tape, replayer, files };
}

/** A fork has its parent's labels, though the code that gave them may be served and not run. */
function keepLabels({ events }: LoadedTape, { recorder }: Run): void {
  for (const event of events) {
    if (event.type !== "labels") continue;
    const { session, user, tags, metadata } = event;
    recorder?.write({ type: "labels", session, user, tags, metadata });
  }
}
