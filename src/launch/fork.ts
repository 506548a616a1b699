import type { PlaybackOptions } from "../engine/replay/player.ts";
import type { Script } from "../engine/replay/script.ts";
import { journalSize } from "../storage/journal.ts";
import { linkedRuns } from "../storage/linked-runs.ts";
import { shipInBackground } from "../storage/remote/shipping.ts";
import {
  adviceOnFailedTool,
  type ForkRequest,
  planFork,
  planRehearsal,
  planResume,
  type ResumeRequest,
} from "./fork-plan.ts";
import { finishRun, planNewRun, rememberHowItStarted, statusOf } from "./new-run.ts";
import { playProgram, stoppedBy } from "./play.ts";
import type { Launched } from "./program.ts";
import { prepareStage, type StageOptions, withScript } from "./stage.ts";

export interface NewRunOptions extends StageOptions {
  name?: string | undefined;
  tags?: string[] | undefined;
}

export function forkProgram(options: NewRunOptions & ForkRequest): Promise<Launched> {
  return branch(options, (script) => planFork(script, options));
}

export async function resumeProgram(options: NewRunOptions & ResumeRequest): Promise<Launched> {
  let advice: string | undefined;
  const launched = await branch(options, (script) => {
    advice = adviceOnFailedTool(script);
    return planResume(script, options);
  });
  if (advice && launched.outcome === "failed") options.say?.(advice);
  return launched;
}

/** Calls the model live and serves tools from the tape by name and arguments. A miss is a divergence. */
export function rehearseProgram(options: NewRunOptions): Promise<Launched> {
  return branch(options, (script) => planRehearsal(script, options));
}

function branch(options: NewRunOptions, plan: (script: Script) => PlaybackOptions): Promise<Launched> {
  const { store, env = process.env } = options;
  return withScript(store, options.run, async (script, isInStore) => {
    const playback = plan(script);
    const stage = prepareStage(script, isInStore, options);
    const parent = script.tape.header;
    const { name, tags = parent.tags } = options;
    const ignoreFields = stage.ignoreFields.length > 0 ? stage.ignoreFields : undefined;
    const run = planNewRun(
      stage.provenance,
      { name, tags, ignoreFields, timeZone: parent.process?.timeZone },
      env,
    );

    const journalFrom = journalSize(store.journalPath);
    rememberHowItStarted(store, run.id, stage.provenance);
    shipInBackground(store, run.id);
    options.onStart?.(run.id);
    const { exit, divergence } = await playProgram(stage, options, playback, run);

    const runs = finishRun(store, run.id, exit, journalFrom, options);
    if (runs.length === 0) {
      // It stopped before its cut, so there is no fork: only what was set up for one.
      for (const { id } of [...linkedRuns(store, run.id, { journalFrom }), run]) store.remove(id);
    }
    if (divergence) return stoppedBy(divergence, runs, exit);
    const { code, ...streams } = exit;
    return { runs, outcome: statusOf(exit), divergence: null, exitCode: code, ...streams };
  });
}
