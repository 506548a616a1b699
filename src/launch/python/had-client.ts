import type { LoadedTape } from "../../engine/replay/loaded-tape.ts";

/** A tape has a read at this site for each Python process that joined its run. */
export const CLIENT_SITE = "python client";

export function hadPythonClient(tape: LoadedTape): boolean {
  return tape.eventsOfType("reads").some(({ site }) => site === CLIENT_SITE);
}
