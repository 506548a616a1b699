import { fileURLToPath } from "node:url";
import { firstWallOf } from "../../node/commands/first-wall.ts";
import type { RunSpec } from "../spec.ts";

export const SUPERVISOR = fileURLToPath(new URL("supervisor.js", import.meta.url));

/** What the supervisor's tape gives as its script. */
export const SUPERVISOR_SCRIPT = "[proxy]";

/** The command as the launcher starts it: under the supervisor, unless the preload alone covers it. */
export function supervised(command: string[], spec: RunSpec, env: NodeJS.ProcessEnv): string[] {
  const isSupervised =
    spec.entry === "proxy" ||
    spec.replay?.tapes.some(({ script }) => script === SUPERVISOR_SCRIPT) ||
    !firstWallOf(command, spec.files.root, env).isOnlyNode;
  return isSupervised ? [process.execPath, SUPERVISOR, ...command] : command;
}

/** Whether the run that is followed has a tape that a Node process wrote through the preload. */
export function hasNodeTape({ replay }: RunSpec): boolean {
  return replay?.tapes.some(({ script }) => script !== SUPERVISOR_SCRIPT) ?? false;
}
