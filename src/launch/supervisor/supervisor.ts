import { fileURLToPath } from "node:url";
import { firstWallOf } from "../../node/commands/first-wall.ts";
import { launchersOf } from "../followed-tapes.ts";
import { type RunSpec, SIBLING_KEY, type TapeRef } from "../spec.ts";

export const SUPERVISOR = fileURLToPath(new URL("supervisor.js", import.meta.url));

/** What the supervisor's tape gives as its script. */
export const SUPERVISOR_SCRIPT = "[proxy]";

/** The command as it is really started: under the supervisor, unless the preload alone covers it. */
export function supervised(
  command: string[],
  cwd: string,
  env: NodeJS.ProcessEnv,
  { always = false } = {},
): string[] {
  const isCovered = !always && firstWallOf(command, cwd, env).isOnlyNode;
  return isCovered ? command : [process.execPath, SUPERVISOR, ...command];
}

/** Whether the run's own command goes under the supervisor even if it is Node, as `--proxy` asks. */
export function isAlwaysSupervised({ entry, replay }: RunSpec): boolean {
  return replay
    ? replay.tapes.some((tape) => isSupervisors(tape) && !launcherKeyOf(tape))
    : entry === "proxy";
}

/** The names of the recorded programs that a Node launcher put under the supervisor. */
export function launchedPrograms({ replay }: RunSpec): string[] {
  return (replay?.tapes ?? []).filter(isSupervisors).flatMap((tape) => launcherKeyOf(tape) ?? []);
}

/** Whether the run that is followed has a tape of a Node process that did more than launch it. */
export function hasNodeTape({ replay }: RunSpec): boolean {
  const tapes = replay?.tapes ?? [];
  const launchers = launchersOf(tapes);
  return tapes.some((tape) => !isSupervisors(tape) && !launchers.includes(tape.id));
}

function isSupervisors({ script }: TapeRef): boolean {
  return script === SUPERVISOR_SCRIPT;
}

function launcherKeyOf({ parent }: TapeRef): string | undefined {
  return parent?.key === SIBLING_KEY || parent?.step !== undefined ? undefined : parent?.key;
}
