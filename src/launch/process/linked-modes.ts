import type { LoadedTape } from "../../engine/replay/loaded-tape.ts";
import type { ModeSpec } from "../../engine/replay/modes.ts";
import type { Link, RunSpec } from "../spec.ts";

/** How the processes of a fork other than the run's own follow their tapes. */

/** A child follows its tape for as long as that matches. */
export function linkedMode(fork: ModeSpec, link: Link | undefined): ModeSpec {
  const live = "live" in fork ? fork.live : undefined;
  return live && link?.isAfterCut ? { type: "fork", at: 1, live } : { type: "fork at divergence", live };
}

/** A launcher is served what it did up to the run's last step. The rest is past the cut, which a resume never repeats. */
export function launcherMode(replay: NonNullable<RunSpec["replay"]>, tape: LoadedTape): ModeSpec {
  const { mode, lastStepAt = 0 } = replay;
  const createdAt = Date.parse(tape.tape.header.createdAt);
  const later = [...tape.steps.values()].find(({ start }) => createdAt + start.t > lastStepAt);
  if (later && mode.type === "resume") return { type: "fork at divergence" };
  const live = "live" in mode ? mode.live : undefined;
  return { type: "fork", at: later?.start.n ?? tape.steps.size + 1, live };
}
