import { EXIT } from "../base/errors.ts";
import type { Divergence } from "../engine/replay/divergence.ts";
import type { Script } from "../engine/replay/script.ts";
import { type Played, playProgram, stoppedBy } from "./play.ts";
import type { Launched } from "./program.ts";
import { prepareStage, type StageOptions, withScript } from "./stage.ts";

export interface ReplayOptions extends StageOptions {
  ignoreStdout?: boolean | undefined;
  /** Keeps the recorded latency and waits. */
  realtime?: boolean | undefined;
}

export function replayProgram(options: ReplayOptions): Promise<Launched> {
  const { ignoreStdout, realtime } = options;
  return withScript(options.store, options.run, async (script, isInStore) => {
    const stage = prepareStage(script, isInStore, options);
    for (const gap of script.eventsOfType("gap"))
      options.say?.(`this recording is incomplete. ${gap.reason}.`);
    const played = await playProgram(stage, options, { cut: { kind: "none" }, ignoreStdout, realtime });

    const runs = stage.tapes.map(({ id }) => id);
    const divergence = played.divergence ?? differentExit(script, played);
    if (divergence) return stoppedBy(divergence, runs, played.exit);
    if (played.playedOut)
      options.say?.("the recorded program was killed at this point, so the replay ends here too.");
    const { stdout, stderr } = played.exit;
    return { runs, outcome: "identical", divergence: null, exitCode: EXIT.done, stdout, stderr };
  });
}

function differentExit({ end }: Script, { exit, playedOut }: Played): Divergence | undefined {
  if (playedOut || end?.exitCode === undefined || end.status === "interrupted") return undefined;
  if (end.exitCode === exit.code) return undefined;
  return {
    step: null,
    reason: "exit_code",
    message: `Every step matched, but the program exited with ${exit.code}, and the recorded one with ${end.exitCode}`,
    hint: "See the program's own output for the cause.",
  };
}
